import pickle

from curate.core.errors import CurateError, InputError


def test_exit_codes_are_the_documented_ones():
    assert {error.__name__: error.exit_code for error in CurateError.__subclasses__()} == {
        "CheckFailedError": 1,
        "InputError": 2,
        "AccessError": 3,
        "TrustError": 3,
        "UnreachableError": 4,
        "CannotTellError": 5,
    }


def test_an_error_crosses_to_another_process_with_its_hint():
    error = pickle.loads(pickle.dumps(InputError("It is wrong.", "Put it right.")))
    assert (error.hint, str(error)) == ("Put it right.", "It is wrong. Put it right.")
