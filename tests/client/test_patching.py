"""What the redirection and the clock replace is put back, in whichever order they end."""


def test_a_test_that_closes_its_own_bench_leaves_sockets_as_they_were(pytester):
    pytester.makepyfile(
        """
        import socket, pytest

        BEFORE = dict(vars(socket.socket))

        @pytest.mark.sim_bench("reference-psu", clock="auto", known_as={"psu": "tcp://127.0.0.2:5025"})
        def test_closing(sim_bench):
            sim_bench.close()
            assert "connect" in vars(socket.socket)  # The name stays redirected until the test ends.

        def test_afterwards():
            assert dict(vars(socket.socket)) == BEFORE
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=2)
