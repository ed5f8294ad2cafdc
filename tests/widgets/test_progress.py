import sys

from inspector import progress


def test_a_notebook_gets_a_bar_of_text_and_no_widget(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys.modules.get("ipykernel", sys))
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_SHOWING", 0)
    assert list(progress.with_progress([1, 2], "Replaying")) == [1, 2]
    assert "Replaying" in capsys.readouterr().out
