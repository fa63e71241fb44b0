<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="3" skipped="0" tests="4" time="0.111" timestamp="2026-12-31T10:37:30.609485+00:00" hostname="ci"><testcase classname="test_shop" name="test_totals" time="0.001"><failure message="assert 4 == 5&#10; +  where 4 = sum([2, 2])">def test_totals():
&gt;       assert sum([2, 2]) == 5
E       assert 4 == 5
E        +  where 4 = sum([2, 2])

test_shop.py:7: AssertionError</failure></testcase><testcase classname="test_shop" name="test_opens" time="0.005"><failure message="FileNotFoundError: [Errno 2] No such file or directory: '/tmp/build-1604631908/pytest-1/test_opens0/prices.csv'">tmp_path = PosixPath('/tmp/build-1604631908/pytest-1/test_opens0')

    def test_opens(tmp_path):
&gt;       open(tmp_path / "prices.csv")
E       FileNotFoundError: [Errno 2] No such file or directory: '/tmp/build-1604631908/pytest-1/test_opens0/prices.csv'

test_shop.py:9: FileNotFoundError</failure></testcase><testcase classname="test_shop" name="test_orders" time="0.000"><failure message="RuntimeError: order 7fc580da-f111-408e-9db7-17bea01c759d expired at 2026-12-31T10:37:30.713529">def test_orders():
&gt;       raise RuntimeError(f"order {uuid.uuid4()} expired at {datetime.datetime.now().isoformat()}")
E       RuntimeError: order 7fc580da-f111-408e-9db7-17bea01c759d expired at 2026-12-31T10:37:30.713529

test_shop.py:11: RuntimeError</failure></testcase><testcase classname="test_shop" name="test_passes" time="0.000" /></testsuite></testsuites>