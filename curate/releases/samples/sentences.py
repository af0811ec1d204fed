"""Invented sentences about things. They mention no person and no group.

Any eight words in a row hold about five free choices, so two sentences rarely share a window.
"""

from curate.releases.samples.dice import Dice


def _vocabulary(words: str) -> tuple[str, ...]:
    return tuple(words.split())


_ADJECTIVES = _vocabulary("""
    blue green teal lilac beige striped dotted plain round square flat tall wide narrow small tiny
    large light heavy smooth rough soft firm warm cool dry damp dusty shiny faded new spare
    wooden glass paper copper brass steel stone clay cotton woollen wicker marble bamboo velvet
    folded painted carved woven curved hollow quiet sturdy mossy sandy sunlit frosty tidy neat
    slim bright pale glossy
""")
_NOUNS = _vocabulary("""
    kettle lamp ladder basket bench clock cup desk door drum fence flute gate jar jug kite map mat
    mirror mug oar pail pan pebble pencil piano pillow plate pot quilt raft ribbon rug sail shelf
    sled spoon stool table teapot tent tile tray vase wagon wheel window barn boat book bowl box
    bridge broom button candle canoe cart chair crate easel globe hammock lantern loom mill pond
    porch saucer shed sofa tower trunk violin
""")
_VERBS = _vocabulary("""
    faces shades holds hides covers touches frames follows passes meets nudges matches mirrors
    borders circles carries lifts warms cools steadies supports shelters balances brushes tilts
    replaces reflects outlasts outweighs resembles overlooks joins
""")
_PREPOSITIONS = _vocabulary("""
    near beside behind under above below beyond past by inside outside opposite along around upon
    against
""")
_DETERMINERS = _vocabulary("the a that this one each every another")
_CONJUNCTIONS = _vocabulary("and while but as until because when so")

_ODDITIES = (
    "café",
    "papier-mâché",
    "mill\N{RIGHT SINGLE QUOTATION MARK}s",
    "\N{LEFT DOUBLE QUOTATION MARK}spare\N{RIGHT DOUBLE QUOTATION MARK}",
    "well\N{HORIZONTAL ELLIPSIS}",
    "\N{LATIN SMALL LIGATURE FI}ne",
    "\N{HERB}",
    "barn's",
    '"new"',
    "indoor/outdoor",
)


def sentences(count: int, *, seed: int = 0, marker: str = "") -> list[str]:
    """Sentences for a corpus. They are drawn apart from those of the samples, whatever the seed."""
    dice = Dice("corpus", seed)
    return [" ".join(marked(words(dice, dice.between(9, 24)), marker)) for _ in range(count)]


def words(dice: Dice, length: int, *, odd: float = 0.0) -> list[str]:
    """One sentence of `length` words, or up to three more.

    `odd` is the chance that one of them is not ASCII, or needs escaping in JSON, CSV or Python.
    """
    pick = dice.pick
    result = [*_thing(dice), pick(_VERBS), *_thing(dice)]
    while len(result) < length:
        if length - len(result) >= 8 and dice.chance(0.4):
            result += [pick(_CONJUNCTIONS), *_thing(dice), pick(_VERBS), *_thing(dice)]
        else:
            result += [pick(_PREPOSITIONS), *_thing(dice)]
    if dice.chance(odd):
        result[pick((1, 5))] = pick(_ODDITIES)  # the places of the first two adjectives
    result[0] = result[0].capitalize()
    result[-1] += "."
    return result


def marked(text: list[str], marker: str) -> list[str]:
    """The words with `marker` as their second, so that a test can search for leaks."""
    return [text[0], marker, *text[1:]] if marker else text


def _thing(dice: Dice) -> tuple[str, str, str]:
    return dice.pick(_DETERMINERS), dice.pick(_ADJECTIVES), dice.pick(_NOUNS)
