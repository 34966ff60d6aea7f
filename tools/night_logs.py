"""Made-up observatory logs, in the schema of the bundled text.

Six tags share one pool of words and may stand anywhere, so only the opening tag tells which of them
closes. Around them, a night ends with a note and a site does not.
"""

import numpy as np

OBJECTS = {
    "planet": ["Mars", "Jupiter", "Saturn", "Venus"],
    "star": ["Vega", "Capella", "Sirius", "Rigel"],
    "cluster": ["Pleiades", "Hyades"],
    "galaxy": ["Andromeda", "Whirlpool"],
    "nebula": ["Orion", "Crab"],
}
PHRASES = [
    *(name for names in OBJECTS.values() for name in names),
    "Heron Ridge",
    "Otter Point",
    "Reflector, 60 cm",
    "Refractor, 15 cm",
    "Thin cloud after midnight.",
    "Clear and cold all night.",
    "Wind rose before dawn.",
    "The dome shutter froze right before dawn and had to be warmed.",
]
LEAVES = ("name", "altitude", "telescope", "seeing", "object", "note")


def _content(random: np.random.Generator) -> str:
    kind = random.random()
    if kind < 0.1:
        return str(random.integers(200, 3000))
    if kind < 0.2:
        return f"{random.uniform(0.4, 3):.1f}"
    return " ".join(random.choice(PHRASES, 1 + (kind > 0.9)))


def _leaves(random: np.random.Generator, depth: int, last: tuple[str, ...] = LEAVES) -> list[str]:
    lines = []
    for tag in [*random.choice(LEAVES, min(random.geometric(0.35) - 1, 6)), random.choice(last)]:
        attributes = {
            "altitude": ' unit="m"',
            "seeing": ' unit="arcsec"',
            "object": f' id="{random.integers(1, 10)}" kind="{random.choice(list(OBJECTS))}"',
        }.get(tag, "")
        lines.append(f"{'  ' * depth}<{tag}{attributes}>{_content(random)}</{tag}>")
    return lines


def _night(random: np.random.Generator) -> list[str]:
    lines = [f'  <night date="{random.integers(1, 13):02}-{random.integers(1, 29):02}">']
    if random.random() < 0.7:
        lines += [*_leaves(random, 2)[:1], "    <objects>", *_leaves(random, 3), "    </objects>"]
    return [*lines, *_leaves(random, 2, ("note",)), "  </night>"]


def log(random: np.random.Generator) -> str:
    version = f"0.{random.integers(1, 10)}"
    lines = [f'<observatory xmlns="urn:example:night-log" version="{version}" lang="en">']
    lines += ["  <site>", *_leaves(random, 2, LEAVES[:-1]), "  </site>"]
    for _ in range(random.integers(1, 4)):
        lines += _night(random)
    return "\n".join([*lines, "</observatory>\n"])


def logs(count: int, seed: int) -> list[bytes]:
    random = np.random.default_rng(seed)
    return [log(random).encode() for _ in range(count)]
