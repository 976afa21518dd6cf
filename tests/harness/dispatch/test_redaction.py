import base64
import html
import json
from urllib.parse import quote

import pytest

from effortlab_harness.dispatch.redaction import Redactor

KEY = "gw/9f+Qx7=Lm2/Zr8&Tb4Kd1+Hs6Vn3Yp0Wc5"
SPELLINGS = {
    "exact": KEY,
    "JSON with escaped slashes": KEY.replace("/", "\\/"),
    "JSON within JSON": KEY.replace("/", "\\\\/").replace("+", "\\\\u002b"),
    "all in \\u": "".join(f"\\u{ord(c):04X}" for c in KEY),
    "URL": quote(KEY, safe=""),
    "URL twice": quote(quote(KEY, safe=""), safe=""),
    "HTML": html.escape(KEY).replace("/", "&#x2F;"),
    "less its end": KEY[:-4],
    "its middle": KEY[7:23],
}


@pytest.mark.parametrize("is_error", [True, False])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_echoed_key_is_removed_and_the_rest_is_kept(spelling, is_error):
    body = f'{{"message": "50% of \\"x\\" é: {SPELLINGS[spelling]}."}}'.encode()
    redacted = Redactor(["another-secret-value", KEY]).redact(body, is_error=is_error)
    assert json.loads(redacted) == {"message": '50% of "x" é: [API key].'}


@pytest.mark.parametrize("before", ["", "u:", "user:", "api:"])
def test_an_error_is_also_searched_for_base64_and_other_cases(before):
    encoded = base64.b64encode((before + KEY).encode())
    assert len(Redactor([KEY]).redact(encoded)) < 25
    assert Redactor([KEY]).redact(KEY.upper().encode()) == b"[API key]"


def test_a_placeholder_or_a_short_likeness_is_left_alone():
    body = f"EMPTY {KEY[:15]} %41".encode()
    assert Redactor(["EMPTY", KEY]).redact(body) == body
