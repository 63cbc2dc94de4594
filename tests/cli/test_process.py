"""The command as a process: its flags, its terminal, and how it ends."""

import os
import signal
import subprocess
import sys

import pytest
from typer.main import get_command

import hatfit as hf
from hatfit.cli.app import app, run

COMMAND = [sys.executable, "-m", "hatfit"]
ARGUMENTS = {name: ["d", "y ~ x"] for name in ("fit", "select", "rolling")}
ARGUMENTS |= {"predict": ["m", "d"], "show": ["m"]}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@pytest.fixture
def hatfit(monkeypatch, capfd):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["hatfit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run()
        return (stop.value.code, *capfd.readouterr())

    return command


@pytest.fixture
def model(tmp_path):
    hf.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 6]}).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", ARGUMENTS)
def test_no_flag_but_a_list_may_be_repeated(hatfit, name):
    flags = [each for each in get_command(app).commands[name].params if each.opts[0][0] == "-"]
    assert len(flags) >= 5
    for flag in flags:
        first, second = flag.opts[0], [*flag.opts, *flag.secondary_opts][-1]
        more = ["3"] * (flag.nargs - 1)
        twice = [first, second] if flag.is_flag else [f"{first}=1", *more, second, "2", *more]
        code, _, message = hatfit(name, *ARGUMENTS[name], *twice)
        refused = code == 2 and first in message and "given 2 times" in message
        assert refused != bool(flag.multiple), first


def test_running_out_of_memory_is_reported(hatfit, monkeypatch, model):
    monkeypatch.setattr(hf, "load", lambda _: bytearray(1 << 62))
    code, _, message = hatfit("show", model)
    assert (code, message.splitlines()[0]) == (1, "error: out of memory.")


@posix
def test_escape_codes_in_data_reach_a_pipe_but_no_terminal(hatfit, model, tmp_path):
    (tmp_path / "new.csv").write_text("x,n\x1b[2Jote\n1,\x1b]0;title\x07\x9b2J é\n", "utf-8")
    arguments = ["predict", model, tmp_path / "new.csv"]
    assert "\x1b]0;title\x07" in hatfit(*arguments)[1]
    screen, terminal = os.openpty()
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    subprocess.run([*COMMAND, *arguments], stdout=terminal, env=environment, check=True)
    # Numba starts colorama if it is installed, which resets the terminal's colours at exit.
    shown = os.read(screen, 1000).decode().removesuffix("\x1b[0m").splitlines()
    os.close(screen), os.close(terminal)
    assert shown == [r"x,n\x1b[2Jote,fit", r"1,\x1b]0;title\x07\x9b2J \xe9,2.0"]


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_temporary_files(tmp_path, name):
    number = getattr(signal, name)
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("the command would inherit that the signal is ignored")
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*COMMAND, "fit", "-", "y ~ x"], stdin=-1, env=environment) as child:
        child.stdin.write(b"x,y\n" + b"1,2\n" * 1_000_000)  # It returns once the copy is under way.
        child.send_signal(number)
        assert child.wait(60) == 128 + number
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Set footer=1.", "Set --footer 1."),
        ("Give na='-999' or na=-99.99.", "Give --na '-999' or --na -99.99."),
        ("Give text=['a]', 'b'].", "Give --text 'a]' --text 'b'."),
        ("Give text=[...], or encoding=.", "Give --text, or --encoding."),
    ],
)
def test_a_remedy_names_flags_instead_of_options(hatfit, monkeypatch, model, message, shown):
    def refuse(_):
        raise hf.DataError(message)

    monkeypatch.setattr(hf, "load", refuse)
    assert hatfit("show", model) == (1, "", f"error: {shown}\n")
