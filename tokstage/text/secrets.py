"""The shapes of secrets: keys, card numbers and email addresses.

Counting cuts them out of a corpus, so no learner sees one, and the audit looks for them in tokens.
The engines find them, from these tables; engine/reference/secrets.py states the rules.
"""

import re
from array import array

from tokstage.text.secret_odds import KINDS, LETTERS

SHORTEST_KEY = 16
PART_OF_AN_ADDRESS = re.compile(r"\w@")
"""Also where the rest is no email address, as in `anna@localhost`."""

PREFIXES = {
    **dict.fromkeys([b"AKIA", b"ASIA", b"ABIA", b"ACCA"], 16),  # AWS
    **dict.fromkeys([b"AIza", b"GOCSPX-"], 0),  # Google
    **dict.fromkeys([b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_"], 16),
    **dict.fromkeys([b"glpat-", b"pypi-AgE", b"dckr_pat_"], 0),  # GitLab, PyPI, Docker
    **dict.fromkeys([b"sk-proj-", b"sk-svcacct-", b"sk-ant-", b"sk-or-"], 0),  # hosted models
    **dict.fromkeys([b"sk-", b"hf_", b"gsk_", b"xai-", b"r8_", b"npm_"], 20),
    **dict.fromkeys([b"sk_live_", b"sk_test_", b"rk_live_", b"rk_test_", b"whsec_"], 8),  # Stripe
    **dict.fromkeys([b"xoxb-", b"xoxp-", b"xoxa-", b"xoxs-", b"xoxr-", b"xapp-"], 0),  # Slack
    **dict.fromkeys([b"shpat_", b"dop_v1_", b"eyJ"], 13),  # Shopify, DigitalOcean, a JWT
}
"""How providers' keys begin, and the letters or digits that must follow for it to be no name."""

LOWER, UPPER, DIGIT, SIGN = range(4)
KIND_OF = bytes(
    LOWER if each.islower() else UPPER if each.isupper() else DIGIT if each.isdigit() else SIGN
    for each in (bytes([byte]) for byte in range(256))
)
LETTER_ODDS, KIND_ODDS = (array("b", map(int, each.split())) for each in (LETTERS, KINDS))

_BACK_TO_A_GAP = re.compile(r"(?:[\w+/.~%@-]|(?<=[\d ]) (?=[\d ])|[À-ֿ\xa0\u202f]){0,256}", re.ASCII)


def point_outside_secrets(text: str, point: int) -> int:
    """The last point up to this one at which the text can be parted without parting a secret.

    Two characters must follow the point.

    >>> text = "paid by 4111 1111 1111 1111"
    >>> text[point_outside_secrets(text, 17) :]
    '4111 1111 1111 1111'
    """
    found = _BACK_TO_A_GAP.match(text[max(point - 256, 0) : point + 2][::-1], 1)
    return point - max(found.end() - 2, 0) if found else point
