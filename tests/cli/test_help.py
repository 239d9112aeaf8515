"""Every command explains itself, and completes in a shell."""

import re
import shlex
import shutil
import subprocess

import pytest

from fitproof.cli import application, main

app = application()
COMMANDS = [name for name in app if not name.startswith("-")]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_has_an_example_that_parses(command, capsys):
    assert main([command, "--help"]) == 0
    assert "Example" in capsys.readouterr().out
    example = re.search(rf"fitproof ({command} [^`]*?)\)?`", app[command].default_command.__doc__)
    assert (
        app.parse_args(shlex.split(example[1]), exit_on_error=False)[0]
        is app[command].default_command
    )


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("words", "expected"),
    [("reg", "regress"), ("regress --fam", "--family"), ("pca --she", "--sheet")],
)
def test_bash_completes(words, expected, capsys, tmp_path):
    assert main(["completion", "bash"]) == 0
    script = capsys.readouterr().out
    function = re.search(r"complete .*-F (\S+)", script)[1]
    typed = f"COMP_WORDS=(fitproof {words}); COMP_CWORD={len(words.split())}"
    ask = f'{typed}; {function}; echo "${{COMPREPLY[@]}}"'
    (tmp_path / "ask.sh").write_text(f"{script}\n{ask}", encoding="utf-8")
    assert (
        expected
        in subprocess.run(
            ["bash", tmp_path / "ask.sh"], capture_output=True, text=True
        ).stdout.split()
    )
