import threading
from concurrent.futures import ThreadPoolExecutor

from callguard.inference.cache import CacheEntry, lock_path


def test_an_entry_returns_its_content_and_leaves_no_temporary_file(cache_directory):
    entry = CacheEntry.from_key("key", ".plan")
    assert entry.read() is None
    entry.write(b"old")
    entry.write(b"new")
    assert CacheEntry.from_key("key", ".plan").read() == b"new"
    assert list(cache_directory.iterdir()) == [entry.path]


def test_any_flipped_bit_or_truncation_is_a_cache_miss():
    entry = CacheEntry.from_key("key", ".plan")
    entry.write(b"a plan")
    stored = entry.path.read_bytes()
    for index, byte in enumerate(stored):
        for corrupted in (stored[:index], stored[:index] + bytes([byte ^ 1]) + stored[index + 1 :]):
            entry.path.write_bytes(corrupted)
            assert entry.read() is None


def test_only_the_first_holder_of_a_lock_creates_the_entry():
    entry, created = CacheEntry.from_key("key", ".plan"), []

    def read_or_create(index):
        with lock_path(entry.path):
            if entry.read() is None:
                created.append(index)
                entry.write(b"plan" * 10**6)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_or_create, range(4)))
    assert len(created) == 1


def test_waiting_for_a_lock_can_be_cancelled(tmp_path):
    cancel = threading.Event()
    with lock_path(tmp_path / "plan"):
        threading.Timer(0.01, cancel.set).start()
        with lock_path(tmp_path / "plan", cancel):
            assert cancel.is_set()
