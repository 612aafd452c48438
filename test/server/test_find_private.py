"""What counts as private. In the examples, each span stands in «guillemets»."""

import gzip
import ipaddress
import json
import random
import re
import threading
from collections import Counter

import psycopg
import pytest

from support.sql import rows, value

# Joined here, so that no scanner takes this file for a leak.
RANDOM = "q7Zk" + "R2vXb9LmT4wYc8NdH3sJ" + "f6GpA1eU5oKi"
KEY_LINE = "MIIE" + RANDOM + "/+" + RANDOM[:22]

GO = {
    "email": [
        "Write to «ada.ek+list@mail.uni-bonn.de».",
        "<«O'Brien@firm.co.uk»>, '«b@c.org»'",
        "请联系«li@qq.com»谢谢",
        "«josé@correo.es» и «иван@почта.рф»",
        "mailto:«ada@firm.com»?subject=x",
        "/verify?email=«ada%40firm.com»&code=1",
        r'print("Hello\n«ada@firm.com»")',
        "«ada@firm.com»Please write, or «bo@firm.org».Thanks",
        "E-mail: «ada@ek.photography»",
        "«ada [dot] ek [at] firm [dot] com» or «bo(dot)ek(at)firm.org»",
        "«ADA@FIRM.COM»:hunter",
        "http://«ada@firm.com», https://«bo@firm.com»/ and https://«cy@firm.com»@host/a",
    ],
    "ip": [
        "blocked «81.2.69.160», then «104.26.10.78»:443.",
        "DNS server «8.8.8.8»",
        "Name servers:\n«8.8.8.8»\n«81.2.69.160». Or ping «8.8.4.4». Then wait.",
        "http://«23.4.5.6»/login",
        "from [«2a02:6b8::feed:ff»]:80 and «2607:f8b0:4005:0805:0000:0000:0000:200e».",
        "address «6e40:4041:c617:e898:c11:40d2:c669:2eb4» blocked",
        "::ffff:«93.184.216.34»",
    ],
    "phone": [
        "«(212) 555-0142», «212.555.0143» or «1-800-555-0144 ext. 12»",
        "Portland, OR 97229 «503-555-0142» 730 Main St",
        "«+44 (0)20 7946 0958» / «+447700900123» / «(+84) 944 225 212»",
        "Dundas Street, «0131 496 0120»; «(01632) 960123»; «01.99.00.61.18»",
        "Call me on «467 3395» or «467 3396»",
        "Phone:\n«5403926876»",
        "Tel. «212.555-0142», and we are open all day on «1.800.555-0144»",
        "«416 60 039» office",
        "Tel.\u00a0«030\u00a023125\u00a0290» - 24 hours",
        "«703\u2013555\u20130129»",
        "电话：«13800138000»，Телефон: «8 717 2 768 007»",
        "Sales«01632 960758»Hire",
        "Hélène, «06 39 98 77 35» de 9 h à midi. Le fournil : «02-61-91-12-09»",
        "Para reservar, llame al «612 34 56 78». Appelez-nous au «02 61 91 92 93».",
    ],
    "card": [
        "«4111 1111 1111 1111» 12/27, «3782-822463-10005»",
        "Charge «5555555555554444» please",
        "«4012888888881881»|04|2027",
        "my card «675984103431» expires",
        'cardNumber = "«30569309025904»"',
    ],
    "iban": [
        "«DE89 3704 0044 0532 0130 00» BIC",
        "IBAN:«gb82west12345698765432».",
        "«NO9386011117947», «FR14 2004 1010 0505 0001 3M02 606»",
    ],
    "secret": [
        f"git clone with «ghp_{RANDOM}» or «sk-proj-{RANDOM}».",
        "id «AKIA" + "QZXWVBNMLKJHGFDS» here",
        f"«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}»",
        f"Authorization: Bearer «{RANDOM}»",
        f'API_KEY = "«{RANDOM}»"; clientSecret: «{RANDOM[::-1]}»',
        "--password='«Ch@ngeMe»' DB_PASS=«tr0ub4dor»",
        "My password is «hunter22».",
        "user: ada, pw: «Zebra!Lamp77»",
        f"git clone https://«{RANDOM}»@github.com/org/repo",
        "postgres://app:«s3cr3t»@db.firm.com/app",
        f"-----BEGIN RSA PRIVATE KEY-----\n«{KEY_LINE}\n{KEY_LINE}\nAb3d»\n-----END RSA PRIVATE",
        rf'"-----BEGIN PRIVATE KEY-----\n«{KEY_LINE}\nAb==»\n-----END PRIVATE KEY-----\n"',
        f"-----BEGIN OPENSSH PRIVATE KEY-----\n«{KEY_LINE}» and then the page was cut.",
    ],
}

STAY = [
    "logo@2x.png, git@github.com:org/repo.git, lodash@4.17.21, getty@tty1.service, root@localhost",
    "y = x@w.T + a@b.to(device) + q@k.transpose(1, 2)\n@app.route('/')",
    "ssh://deploy@build.firm.com/repo, @ada, meet@noon",
    "git+https://isaacs@github.com/npm/cli.git, git+http://isaacs@github.com",
    "https://ada@bitbucket.org/team/repo, http://ada@svn.firm.com:8080/~ada",
    "as defined in Clause\n252.227-7013 (c) (1), 48 C.F.R. § 252.227-7014(a), DFARS 252.204-7012",
    "127.0.0.1 10.1.2.3 192.168.0.99 172.16.254.1 169.254.169.254 255.255.255.0 203.0.113.77",
    "::1 fe80::1ff:fe23:4567:890a 2001:db8:85a3::8a2e:370:7334 a[2000::2]",
    "20:15:30 2015:03:01 face::b00c:1",
    "version 52.31.40.77, Chrome/58.0.3029.83 Mobile, 2.6.32.27, (6.7.3.6), EC 3.4.21.105",
    "Restart the server.\n\n6.2.4.4. Basic operations\nThe SSH client\n  ## 6.3.1.2.\xa0Keys",
    "Schema://[[Benutzer][:Passwort]@]Rechner[:Port]/, ftp://[nom[:mot_de_passe]@]hôte/",
    "1.3.6.1.4.1.311.60.2.1.3 and 263.746.726 users",
    "doi:10.1016/j.cell.2012.02.032, 10.1111/1467-6486.00196, arXiv:2101.00027",
    "ISBN 978-0-306-40615-7, 0-306-40615-2, ISSN 0028-0836, ORCID 0000-0002-1825-0097",
    "Cell, 148, 1132-1144; Nature 347 (1995) 284-290; US 2008/0123456 A1",
    "Call on 2020-03-14 10:30, or call 14.03.2020. The office 1990-2004 sold 1 000 000 phones.",
    "The phone costs $1299000 and has 16777216 colours. Contact: 47.5147331, -122.2587663",
    "What is 4111111111111111 + 5? Factors of 5555555555554444. x = 4012888888881881",
    "pi = 3.4111111111111111, 0x4111111111111111, /status/4111111111111111, a +12345678901",
    "2015 2016 2017 2018, 4000 4500 5000 5500, 220 230 2400, 100-200-3000, 01 02 03 04 05",
    "Drawn: 03 17 22 38 41. Bytes: 04 10 32 01 77 20 19, and 01 00 00 00 10 ff",
    "card 1d957dd1-a972-5349-98cd-874190002798, id 2001:db8:2345::2a02:6b8:1",
    "card 4111 1111 1111 1112",
    "IBAN DE89 3704 0044 0532 0130 01",
    "password = get_password(user2); password='password'; PASSWORD=${DB_PASSWORD1}",
    'token = tokenizer.eos_token_id2; api_key = "YOUR_API_KEY_GOES_HERE"; secret: null',
    f"sha256 = '{RANDOM}', sk-learn-is-a-library-for-python, ghp_{'x' * 36}",
    f"-----BEGIN PUBLIC KEY-----\n{KEY_LINE}\n-----END PUBLIC KEY-----",
    "https://user:password@host.com and https://${USER}:${TOKEN}@host.com",
    "",
]

FIND = """SELECT spans, placeholders, meta_spans, meta_placeholders
          FROM curate_internal.find_private(%s, %s::json, NULL, %s)"""


def found(db, text, kinds=None, patterns=None):
    query = "SELECT lower(span), upper(span), kind FROM curate.find_private(%s, %s, %s)"
    return rows(db, query, text, kinds, patterns and json.dumps(patterns))


def shown(text, spans):
    for start, end, _ in reversed(spans):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
    return text


def plain(example):
    return re.sub("[«»]", "", example)


def replaced(text, spans, placeholders):
    for span, placeholder in reversed(list(zip(spans, placeholders, strict=True))):
        text = text[: span.lower] + placeholder + text[span.upper :]
    return text


def redacted(db, text, meta="null", patterns=None):
    (row,) = rows(db, FIND, text, meta, patterns and json.dumps(patterns))
    return replaced(text, *row[:2]), json.loads(replaced(meta, *row[2:]))


@pytest.mark.parametrize("kind", GO)
def test_finds_each_kind_and_only_if_asked(db, kind):
    others = [other for other in GO if other != kind]
    for example in GO[kind]:
        text = plain(example)
        spans = found(db, text)
        assert shown(text, spans) == example
        assert {span[2] for span in spans} == {kind}
        assert found(db, text, [kind]) == spans
        assert found(db, text, others) == []


def test_look_alikes_stay(db):
    assert [shown(text, found(db, text)) for text in STAY] == STAY


def test_the_place_in_a_block_does_not_matter(db):
    examples = [example for kind in GO.values() for example in kind]
    for shift in range(64):
        wanted = [" " * shift + "é😀\n" + example for example in examples]
        query = """SELECT ARRAY(SELECT ARRAY[lower(span), upper(span), 0]
                                FROM curate.find_private(t))
                   FROM unnest(%s::text[]) t"""
        results = rows(db, query, list(map(plain, wanted)))
        assert [shown(plain(t), s) for t, (s,) in zip(wanted, results, strict=True)] == wanted


def test_redacting_twice_changes_nothing_more(db):
    for example in (example for kind in GO.values() for example in kind):
        assert found(db, redacted(db, plain(example))[0]) == []


def test_an_address_goes_if_it_is_public(db):
    draw = random.Random(1)
    networks = ["0.0.0.0/0"] * 8 + [
        "172.0.0.0/10",
        "100.0.0.0/8",
        "198.16.0.0/14",
        "192.160.0.0/12",
    ]
    for network in map(ipaddress.ip_network, networks * 40):
        address = network[draw.randrange(network.num_addresses) | 1]
        is_public = address.is_global and not address.is_multicast
        assert len(found(db, f"the host {address} is up")) == is_public, address


def test_a_value_goes_wherever_the_row_repeats_it(db):
    chat = {
        "messages": [{"content": "Your phone?"}, {"note": "a b c d e f", "content": "467 3395"}]
    }
    text, meta = redacted(
        db, "467 3395, yes. Your phone? 467 3395. It is not a match: 467 33951.", json.dumps(chat)
    )
    assert text == "[PHONE], yes. Your phone? [PHONE]. It is not a match: 467 33951."
    assert meta["messages"][1]["content"] == "[PHONE]"


@pytest.mark.parametrize("spelling", ["plain", "ascii", "all"])
def test_sees_through_the_escapes_of_json(db, spelling):
    for example in [example for kind in GO.values() for example in kind] + STAY:
        text = '😀 "\\/\t\n' + plain(example)
        string = json.dumps(text, ensure_ascii=spelling == "ascii")
        if spelling == "all":
            string = '"' + re.sub("(....)", r"\\u\1", text.encode("utf-16-be").hex()) + '"'
        meta = redacted(db, "", f'{{"é": [1.5e3, {string}, null]}}')[1]
        assert meta == {"é": [1500, redacted(db, text)[0], None]}


def test_sees_through_the_escapes_of_json_within_json(db):
    arguments = {
        "to": "zoë@café-nord.fr, иван@почта.рф 😀ada@firm.com",
        "note": "电话：13800138000, Tel.\u00a0030\u00a023125\u00a0290",
        "path": r"C:\users\u00e9 \uzzzz é",
    }
    meta = redacted(db, "", json.dumps({"arguments": json.dumps(arguments)}))[1]
    assert json.loads(meta["arguments"]) == arguments | {
        "to": "[EMAIL], [EMAIL] 😀[EMAIL]",
        "note": "电话：[PHONE], Tel.\u00a0[PHONE]",
    }


def test_json_keeps_its_shape(db):
    meta = {
        "phone": 5403926876,
        "password": "tr0ub4dor",
        "votes": {"ada@firm.com": 1, "bo@firm.com": 2},
        "arguments": json.dumps({"card": 4111111111111111, "to": "x\ncy@firm.com"}),
        "key": ["-----BEGIN PRIVATE KEY-----", KEY_LINE, KEY_LINE, "-----END PRIVATE KEY-----"],
        "odd": "\0 \ud800 di@firm.com",
        "id": 1234567890123452,
    }
    assert redacted(db, "", json.dumps(meta))[1] == meta | {
        "phone": "[PHONE]",
        "password": "[SECRET]",
        "votes": {"[EMAIL 1]": 1, "[EMAIL 2]": 2},
        "arguments": json.dumps({"card": "[CARD]", "to": "x\n[EMAIL]"}),
        "key": [meta["key"][0], "[SECRET]", "[SECRET]", meta["key"][-1]],
        "odd": "\0 \ud800 [EMAIL]",
    }


def test_patterns(db):
    patterns = {"badge": r"\yB-\d{3}\y", "name": r"^Né: .*$", "role": "role"}
    text = "é B-123, AB-123\nNé: Åsa <asa@firm.se>\nend"
    wanted = "é [BADGE], AB-123\n[NAME]\nend"
    meta = json.dumps({"role": text, "next": "Né: Bo"})
    assert redacted(db, text, meta, patterns) == (wanted, {"role": wanted, "next": "[NAME]"})
    assert found(db, text, [], {"n": r"\d*(?=,)"}) == [(4, 7, "n")]


@pytest.mark.parametrize(
    ("kinds", "patterns", "message"),
    [
        (["name"], None, 'unknown kind of private data "name"'),
        ([None], None, 'unknown kind of private data "NULL"'),
        (None, ["a"], "patterns must be a JSON object"),
        (None, {"a": 1}, 'pattern "a" is not a string'),
        (None, {'a"b': "x"}, "a pattern cannot be named"),
        (None, {"a": "(x"}, 'parentheses.*not balanced(.|\n)*pattern "a"'),
        (None, {"a": "x*"}, 'pattern "a" matches an empty text'),
        (None, {"a": r"\bx"}, "no word boundary"),
        (None, {"a": "\bx"}, "no word boundary"),
        (None, {f"p{n}": "x" for n in range(33)}, "more than 32 patterns"),
    ],
)
def test_refuses_bad_options_even_without_text(db, kinds, patterns, message):
    with pytest.raises(psycopg.Error, match=message):
        found(db, None, kinds, patterns)


def test_a_long_pattern_can_be_cancelled(db):
    timer = threading.Timer(0.3, db.cancel)
    timer.start()
    with pytest.raises(psycopg.errors.QueryCanceled):
        found(db, "a" * 5001, [], {"slow": r"^(a+)(a+)(a+)\1\2\3$"})
    timer.join()


def test_refuses_too_many_spans(db):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="more than 1000000 private"):
        value(db, "SELECT count(*) FROM curate.find_private(repeat('a@b.de ', 1000001))")


def test_recall_on_labelled_sentences(db, shared_data):
    least = {"EMAIL_ADDRESS": 0.98, "CREDIT_CARD": 0.98, "IBAN_CODE": 0.98, "IP_ADDRESS": 0.98}
    least["PHONE_NUMBER"] = 0.85
    labelled, gone = Counter(), Counter()
    with gzip.open(shared_data / "corpora" / "private.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            spans = found(db, row["text"])
            for start, end, kind in row["spans"]:
                labelled[kind] += 1
                gone[kind] += any(a <= start and end <= b for a, b, _ in spans)
    assert [kind for kind in least if gone[kind] < least[kind] * labelled[kind]] == []
