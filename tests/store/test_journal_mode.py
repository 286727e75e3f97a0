"""SQLite's WAL mode is used on local disks only."""

from types import SimpleNamespace

import psutil
import pytest

from lfstudio import Project

NETWORK_MOUNTS = [("nfs4", "rw"), ("smbfs", "rw"), ("fuse.sshfs", "rw"), ("NTFS", "rw,remote")]


def mount_directory(monkeypatch, directory, file_system, options):
    mounts = [
        SimpleNamespace(mountpoint=directory.anchor, fstype="ext4", opts="rw"),
        SimpleNamespace(mountpoint=str(directory.resolve()), fstype=file_system, opts=options),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


def get_journal_mode(project):
    with project.open() as state:
        return state.store.connection.execute("pragma journal_mode").fetchone()[0]


@pytest.mark.parametrize(
    ("mount", "expected"),
    [(("apfs", "rw"), "wal"), (("NTFS", "rw,fixed"), "wal")]
    + [(mount, "delete") for mount in NETWORK_MOUNTS],
)
def test_journal_mode_of_a_new_database_follows_the_disk(tmp_path, monkeypatch, mount, expected):
    mount_directory(monkeypatch, tmp_path, *mount)
    project = Project("shop", tmp_path)
    project.intents.add("refund")
    assert get_journal_mode(project) == expected


def test_database_moved_to_a_network_disk_leaves_wal_mode(project, tmp_path, monkeypatch):
    expected = project.labels()
    mount_directory(monkeypatch, tmp_path, *NETWORK_MOUNTS[0])
    with project.open() as reading_state:
        assert reading_state.store.versions.get_latest().number == 1
        assert project.labels().equals(expected)
        project.forget(expected.id[0])
    assert get_journal_mode(project) == "delete"
    assert len(project.labels()) == len(expected) - 1
    assert not list(project.paths.data.glob("*-shm"))
