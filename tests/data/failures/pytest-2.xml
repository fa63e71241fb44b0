<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="3" skipped="0" tests="4" time="0.070" timestamp="2026-12-31T10:37:33.185721+00:00" hostname="ci"><testcase classname="test_shop" name="test_totals" time="0.001"><failure message="assert 4 == 5&#10; +  where 4 = sum([2, 2])">def test_totals():
&gt;       assert sum([2, 2]) == 5
E       assert 4 == 5
E        +  where 4 = sum([2, 2])

test_shop.py:10: AssertionError</failure></testcase><testcase classname="test_shop" name="test_opens" time="0.002"><failure message="FileNotFoundError: [Errno 2] No such file or directory: '/tmp/build-61856319/pytest-2/test_opens0/prices.csv'">tmp_path = PosixPath('/tmp/build-61856319/pytest-2/test_opens0')

    def test_opens(tmp_path):
&gt;       open(tmp_path / "prices.csv")
E       FileNotFoundError: [Errno 2] No such file or directory: '/tmp/build-61856319/pytest-2/test_opens0/prices.csv'

test_shop.py:12: FileNotFoundError</failure></testcase><testcase classname="test_shop" name="test_orders" time="0.000"><failure message="RuntimeError: order 25eb8a85-d432-45cd-b13a-90024f086b23 expired at 2026-12-31T10:37:33.253301">def test_orders():
&gt;       raise RuntimeError(f"order {uuid.uuid4()} expired at {datetime.datetime.now().isoformat()}")
E       RuntimeError: order 25eb8a85-d432-45cd-b13a-90024f086b23 expired at 2026-12-31T10:37:33.253301

test_shop.py:14: RuntimeError</failure></testcase><testcase classname="test_shop" name="test_passes" time="0.000" /></testsuite></testsuites>