"""The C++ runner that ships in `source/`: fetching what it needs, building it, and talking to it."""
