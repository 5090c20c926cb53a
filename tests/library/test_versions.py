"""The kept version, with writers that are killed, that race, and that have other accounts."""

import itertools
import os
import shutil
import signal
import struct
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import wassermap as wm

STORED = Path(__file__).parent / "stored" / "v1-euclidean.wml"
ANNA, BO, CHEN, LAB = 61001, 61002, 61003, 61100
REFUSED = 3

forks = pytest.mark.skipif(sys.platform != "linux", reason="forks the test's process")
as_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root")


@pytest.fixture
def path():
    """Not under tmp_path, which other accounts cannot enter."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lots.wml")
        shutil.copyfile(STORED, path)
        set_stock(shutil.copyfile(STORED, path.with_name("imports.wml")), 0)
        yield path


def set_stock(path, amount, lot="L001"):
    with wm.Library.edit(path) as library:
        library.update(pd.DataFrame({"id": [lot], "stock_kg": [amount]}))


def stock(path):
    return wm.Library.load(path).spectra.meta["stock_kg"][0]


def kept(path):
    return path.with_name(f"{path.name}.previous")


def start(action, user=None, groups=()):
    """Run it in another process, if asked under another account that keeps its files private."""
    if child := os.fork():
        return child
    status = 1
    try:
        if user is not None:
            os.setgroups(groups)
            os.setgid(user)
            os.setuid(user)
            os.umask(0o077)
        action()
        status = 0
    except wm.InputError as error:
        print(error, file=sys.stderr, flush=True)
        status = REFUSED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_undo_brings_back_the_last_version_and_can_be_undone(path):
    set_stock(path, 1)
    first = path.read_bytes()
    library = wm.Library.load(path)
    library.remove(["L002", "L003"])
    assert library.save(path, overwrite=True).removed == ["L002", "L003"]
    second = path.read_bytes()
    assert wm.Library.undo(path).added == ["L002", "L003"]
    assert path.read_bytes() == first
    assert wm.Library.undo(path).removed == ["L002", "L003"]
    assert path.read_bytes() == second


def test_a_write_that_changes_nothing_or_fails_keeps_the_undo(path):
    set_stock(path, 1)
    set_stock(path, 2)
    set_stock(path, 2)
    wm.Library.load(path).save(path, overwrite=True)
    with pytest.raises(wm.InputError, match="No ID"):
        set_stock(path, 3, "X")
    assert (stock(path), stock(kept(path))) == (2, 1)


def test_a_damaged_or_deleted_library_is_not_overwritten_but_undone(path):
    set_stock(path, 1)
    set_stock(path, 2)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(wm.InputError, match=r"damaged.*library undo"):
        wm.Library.load(STORED).save(path, overwrite=True)
    wm.Library.undo(path)
    assert (stock(path), kept(path).stat().st_size) == (1, 5000)
    with pytest.raises(wm.InputError, match="previous is damaged"):
        wm.Library.undo(path)
    set_stock(path, 3)
    path.unlink()
    wm.Library.undo(path)
    assert stock(path) == 1


def test_a_library_replaces_no_other_file(path):
    library = wm.Library.load(path)
    folder = path.parent
    wm.write_table(library.spectra.meta, folder / "stock.xlsx")
    shutil.copy(folder / "stock.xlsx", folder / "stock.xlsm")
    (folder / "link.wml").symlink_to("stock.xlsx")
    kept(path).write_text("mine")
    with zipfile.ZipFile(folder / "newer.wml", "w") as archive:
        archive.writestr("library.json", '{"version": 99}')
    before = {file: file.read_bytes() for file in folder.iterdir()}
    refusals = {
        "stock.xlsm": "replaces only a library",
        "link.wml": "replaces only a library",
        ".": "replaces only a library",
        "newer.wml": "newer wassermap",
        "lots.wml": "previous is not a library's own file",
        "imports.wml.previous": "the version that a write keeps",
    }
    for name, message in refusals.items():
        with pytest.raises(wm.InputError, match=message):
            library.save(folder / name, overwrite=True)
    assert {file: file.read_bytes() for file in before} == before


def test_a_link_to_a_library_stays_a_link(path):
    link = path.with_name("link.wml")
    link.symlink_to(path)
    set_stock(link, 1)
    set_stock(path, 2)
    wm.Library.undo(link)
    assert link.is_symlink()
    assert (stock(path), stock(kept(path))) == (1, 2)


@forks
@pytest.mark.parametrize("undoes", [False, True])
def test_a_writer_killed_at_any_step_has_done_all_or_nothing(path, undoes):
    set_stock(path, 1)
    set_stock(path, 2)
    saved = {file: file.read_bytes() for file in (path, kept(path))}
    names = sorted(file.name for file in path.parent.iterdir())

    def write_until(last):
        steps = itertools.count()

        def die(event, arguments):
            if event.startswith(("open", "os.", "fcntl.")) and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(die)
        wm.Library.undo(path) if undoes else set_stock(path, 3)

    outcomes = set()
    for last in itertools.count():
        for file, content in saved.items():
            file.write_bytes(content)
        if (status := wait(start(lambda last=last: write_until(last)))) == 0:
            break
        assert status == -signal.SIGKILL
        seen = stock(path)
        wm.Library.undo(path)
        outcomes.add((seen, stock(path), stock(kept(path))))
        assert sorted(file.name for file in path.parent.iterdir()) == names
    new = 1 if undoes else 3
    assert outcomes == {(2, 1, 2), (new, 2, new)}


@forks
def test_racing_processes_lose_nothing_and_keep_the_last_but_one(path):
    lots = [f"L00{k}" for k in range(1, 7)]
    children = [start(lambda lot=lot: set_stock(path, -1, lot)) for lot in lots]
    assert [wait(child) for child in children] == [0] * 6
    assert (wm.Library.load(path).spectra.meta["stock_kg"] == -1).sum() == 6
    assert len(wm.Library.undo(path).cells) == 1


def share(path, folder_mode, mode):
    for place, bits in (path.parent, folder_mode), (path, mode):
        os.chown(place, ANNA, LAB)
        place.chmod(bits)


def take_turns(path, groups_of):
    """Each account changes the library, and the next takes that back and brings it back."""
    accounts = [*groups_of.items()] * 2
    for amount, (writer, other) in enumerate(itertools.pairwise(accounts)):
        assert wait(start(lambda amount=amount: set_stock(path, amount), *writer)) == 0
        for _ in range(2):
            assert wait(start(lambda: wm.Library.undo(path), *other)) == 0
        assert stock(path) == amount


def write_at_once(path):
    lots = {ANNA: "L002", BO: "L003", CHEN: "L004"}
    children = [start(lambda n=n: set_stock(path, -1, n), user, [LAB]) for user, n in lots.items()]
    assert [wait(child) for child in children] == [0, 0, 0]
    assert (wm.Library.load(path).spectra.meta["stock_kg"] == -1).sum() == 3


@as_root
@pytest.mark.parametrize("folder_mode", [0o2775, 0o775])
def test_a_group_goes_on_sharing_and_others_stay_out(path, folder_mode):
    share(path, folder_mode, 0o660)
    take_turns(path, {ANNA: [LAB], BO: [LAB]})
    for file in path, kept(path):
        assert (file.stat().st_gid, file.stat().st_mode & 0o777) == (LAB, 0o660)
        assert wait(start(lambda file=file: stock(file), CHEN)) == REFUSED


@as_root
def test_an_owner_outside_the_group_and_a_named_user_keep_their_rights(path):
    share(path, 0o777, 0o660)
    entries = [(1, 6, -1), (2, 6, CHEN), (4, 6, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("the file system has no access control lists")
    take_turns(path, {CHEN: [], BO: [LAB], ANNA: []})
    assert wait(start(lambda: stock(path), CHEN + 1, [ANNA, BO, CHEN])) == REFUSED


@as_root
@pytest.mark.parametrize("lock_mode", [None, 0o644])
def test_a_private_library_can_be_shared_later(path, lock_mode):
    share(path, 0o2775, 0o600)
    assert wait(start(lambda: set_stock(path, 9), ANNA, [LAB])) == 0
    path.chmod(0o660)
    if lock_mode:
        path.with_name(".lots.wml.lock").chmod(lock_mode)
    write_at_once(path)


@as_root
@pytest.mark.parametrize("folder_mode", [0o2775, 0o777])
def test_accounts_that_start_at_once_share_one_new_lock(path, folder_mode):
    share(path, folder_mode, 0o660)
    write_at_once(path)


@as_root
@pytest.mark.parametrize(
    ("folder_mode", "mode", "cause"), [(0o1777, 0o666, "sticky"), (0o777, 0o644, "read-only")]
)
def test_an_account_that_may_not_replace_it_is_told_why(path, folder_mode, mode, cause, capfd):
    share(path, folder_mode, mode)
    set_stock(path, 1)
    assert [file.stat().st_uid for file in (path, kept(path))] == [ANNA, ANNA]
    assert wait(start(lambda: set_stock(path, 2), BO)) == REFUSED
    assert cause in capfd.readouterr().err
    assert wait(start(lambda: set_stock(path, 3), ANNA)) == 0
    assert (stock(path), stock(kept(path))) == (3, 1)
