from fractions import Fraction

from hypothesis import assume, given
from hypothesis import strategies as st

from curate.manifests.sampling import allocate


@given(st.lists(st.integers(0, 25), min_size=1, max_size=6))
def test_it_equals_giving_out_one_place_at_a_time(weights):
    assume(any(weights))
    shares = [0] * len(weights)
    for total in range(1, sum(weights) + 1):
        claims = [
            Fraction(weight, 2 * share + 1) for weight, share in zip(weights, shares, strict=True)
        ]
        shares[claims.index(max(claims))] += 1
        assert allocate(total, weights) == shares
    assert shares == weights


def test_no_stratum_loses_a_place_where_largest_remainders_would():
    assert allocate(10, [6, 6, 2]) == [5, 4, 1]
    assert allocate(11, [6, 6, 2]) == [5, 5, 1]


def test_it_is_exact_where_floats_are_not():
    assert allocate(1, [10**18, 10**18 + 1]) == [0, 1]
