"""What a report holds once it is unpacked."""

import base64
import gzip
import re

_BLOCK = re.compile(r'<script type="application/octet-stream" id="([\w-]+)">([^<]*)</script>')


def data_blocks(html):
    """The page's and the tensors' JSON text by name, without the browser's code."""
    return {
        name: gzip.decompress(base64.b64decode(content)).decode()
        for name, content in _BLOCK.findall(html)
        if name not in ("code", "plotly")
    }


def readable_text(html):
    return "\n".join([_BLOCK.sub("", html), *data_blocks(html).values()])
