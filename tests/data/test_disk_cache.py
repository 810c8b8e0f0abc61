import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from tests import helpers
from tfssl.data import disk_cache

CACHE = disk_cache.DiskCache("test")
VALUE = bytes(50_000)


class DiskCacheTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.directory = self.create_temp_directory()
        self.enterContext(mock.patch.dict(os.environ, TFSSL_CACHE=str(self.directory), TFSSL_CACHE_GB="0.001"))
        self.get_current_day = self.enterContext(mock.patch.object(disk_cache, "_get_current_day", return_value=100))

    def test_returns_only_the_keys_that_are_present(self):
        entries = {-(2**63): b"low", 2**63 - 1: b"high", 0: b""}
        CACHE.write_values(entries.items())
        self.assertEqual(CACHE.read_values([*entries, 5]), entries)

    def test_file_is_private_in_a_public_directory(self):
        self.directory.chmod(0o755)
        CACHE.write_values([(1, VALUE)])
        self.assertEqual([stat.S_IMODE(path.stat().st_mode) for path in self.directory.iterdir()], [0o600])

    def test_file_stays_within_the_limit(self):
        for key in range(60):
            CACHE.write_values([(key, VALUE)])
            self.assertLessEqual(CACHE.path.stat().st_size, 1_000_000)
        self.assertEqual(list(CACHE.read_values([0, 59])), [59])

    def test_recently_read_entry_is_evicted_last(self):
        CACHE.write_values((key, VALUE) for key in range(15))
        self.get_current_day.return_value += 1
        CACHE.read_values([0])
        CACHE.write_values((key, VALUE) for key in range(15, 21))
        self.assertEqual(list(CACHE.read_values([0, 1])), [0])

    def test_unused_entry_expires(self):
        CACHE.write_values([(1, b"old")])
        self.get_current_day.return_value += disk_cache.MAX_UNUSED_DAYS + 1
        CACHE.write_values([(2, b"new")])
        self.assertEqual(CACHE.read_values([1, 2]), {2: b"new"})

    def test_threads_share_a_new_file(self):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda key: CACHE.write_values([(key, b"x")]), range(16)))
        self.assertLen(CACHE.read_values(range(16)), 16)

    def test_invalid_limit_is_named(self):
        with mock.patch.dict(os.environ, TFSSL_CACHE_GB="10GB"), self.assertRaisesUserError("TFSSL_CACHE_GB.*'10GB'"):
            CACHE.write_values([])

    def test_storage_error_names_the_directory(self):
        with (
            mock.patch.object(sqlite3, "connect", side_effect=sqlite3.OperationalError("database or disk is full")),
            self.assertRaisesUserError(f"{self.directory}.*disk is full.*TFSSL_CACHE"),
        ):
            CACHE.read_values([1])
