"""Mooncake's and Azure's traces, as they are published and as people save them."""

import json
from datetime import datetime, timedelta
from os.path import commonprefix

import pytest

HEADER = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
AZURE = HEADER + (
    "2023-11-16 23:59:59.9900000,40,3\n2023-11-17 00:00:00.0000000,8,1\n2023-11-17 00:00:00.0200000,20,6\n"
)


def mooncake_row(timestamp=0, input_length=10, output_length=1, **more):
    row = {"timestamp": timestamp, "input_length": input_length, "output_length": output_length, **more}
    return json.dumps(row) + "\n"


MOONCAKE = mooncake_row(500, 40, 3) + mooncake_row(510, 8, 1) + mooncake_row(530, 20, 6)
ROWS = [(0, 40, 3), (0.01, 8, 1), (0.03, 20, 6)]


@pytest.fixture
def replay(bench, tmp_path):
    def run(content, *flags, **options):
        (tmp_path / "trace").write_bytes(content if isinstance(content, bytes) else content.encode())
        return bench("--trace", tmp_path / "trace", *flags, **options)

    return run


def rows_of(run):
    return [
        (round(record["planned"], 5), record["prompt_tokens"], record["output_tokens"])
        for record in run.tries
    ]


@pytest.mark.parametrize("trace", [AZURE, MOONCAKE], ids=["azure", "mooncake"])
@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text, id="as published"),
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="BOM and CRLF"),
        pytest.param(lambda text: "\n" + text.replace("\n", "\n \n"), id="blank lines"),
        pytest.param(lambda text: text.replace("\n", "\r"), id="CR"),
        pytest.param(str.rstrip, id="no last line end"),
    ],
)
def test_a_trace_is_replayed(replay, trace, save):
    assert rows_of(replay(save(trace))) == ROWS


@pytest.mark.parametrize(
    "trace",
    [
        pytest.param(AZURE.replace(",", ";"), id="semicolons"),
        pytest.param("Code trace,,\n,,\n" + AZURE, id="a title"),
        pytest.param(AZURE.replace("-", "/"), id="slashes in dates"),
        pytest.param(AZURE.replace(" ", "T").replace("00,", "+00:00,"), id="ISO dates"),
        pytest.param(
            'generatedtokens,timestamp,"ContextTokens"\n6,7.03,20\n3,7,"40"\n1.0,7.01,8\n', id="reordered"
        ),
    ],
)
def test_a_table_from_a_spreadsheet(replay, trace):
    assert rows_of(replay(trace)) == ROWS


@pytest.mark.parametrize(
    "style",
    [
        "%d/%m/%Y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%-m/%-d/%y %-H:%M:%S.%f",
        "%d.%m.%Y %H:%M:%S,%f",
        "%d-%m-%Y %H:%M:%S.%f",
        "%d %b %Y %H:%M:%S.%f",
        "%d-%b-%y %H:%M:%S.%f",
        "%B %d, %Y %H:%M:%S.%f",
        "%a, %d %b %Y %H:%M:%S.%f GMT",
    ],
)
def test_dates_as_a_spreadsheet_writes_them(replay, style):
    """The rows of 1 December could be of 12 January, but for the first."""
    start = datetime(2023, 11, 30, 23, 59, 59, 990000)
    rows = [f"{start + timedelta(seconds=at):{style}};{prompt};{output}\n" for at, prompt, output in ROWS]
    assert rows_of(replay("Time stamp;Context Tokens;generated_tokens\n" + "".join(rows))) == ROWS


def test_times_without_seconds(replay):
    trace = HEADER + "16/11/2023 23:59,5,1\n17/11/2023 0:01,6,1\n17 Nov 2023,7,1\n"
    assert rows_of(replay(trace, "--time-scale", 1 / 6000)) == [(0, 5, 1), (0.01, 7, 1), (0.02, 6, 1)]


def test_a_path_with_spaces_and_accents(bench, tmp_path):
    trace = tmp_path / "journée de test.csv"
    trace.write_text(AZURE)
    assert rows_of(bench("--trace", trace)) == ROWS


def test_scales(replay):
    run = replay(MOONCAKE, "--length-scale", 0.25, "--time-scale", 2)
    assert rows_of(run) == [(0, 10, 1), (0.02, 2, 1), (0.06, 5, 2)]


@pytest.mark.parametrize("limit", [("--requests", 2), ("--duration", 0.02)])
def test_a_trace_can_be_cut_short(replay, limit):
    assert rows_of(replay(MOONCAKE, *limit)) == ROWS[:2]


def test_equal_hash_ids_make_equal_prefixes(replay, server):
    blocks = {1: [0, 1, 2], 2: [0.0, 1.0, 3.0], 3: [4, 5, 6]}  # Data frames write 1 as 1.0.
    trace = "".join(mooncake_row(0, 1536, 16 * key, hash_ids=ids) for key, ids in blocks.items())
    replay(trace, "--length-scale", 1 / 16, "--token-ids", "--seed", 1)
    prompts = {body["max_tokens"]: body["prompt"] for body in server.bodies()}
    assert len(commonprefix([prompts[1], prompts[2]])) == 64
    assert len(commonprefix([prompts[1], prompts[3]])) == 0


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (MOONCAKE + '\n{"timestamp": 5', ":5: the line is not one JSON object"),
        ('{"timestamp": 0, "input_length": 5}', ":1: output_length is missing"),
        (mooncake_row(input_length=-4), ':1: input_length is "-4", which is not a whole number'),
        (mooncake_row(hash_ids=["a"]), ":1: hash_ids is not a list of whole numbers"),
        (AZURE + "01/02/2024 10:00,5,5\n", ':5: TIMESTAMP is "01/02/2024 10:00", which is not like'),
        (
            HEADER + "01/02/2024,5,5\n02/02/2024,5,5\n",
            ':2: TIMESTAMP is "01/02/2024", which is not like 2023-11-16, and is ambiguous',
        ),
        (
            HEADER + "16/11/2023,5,5\n11/17/2023,5,5\n",
            ':3: TIMESTAMP is "11/17/2023", which has the month first, but line 2 has the day',
        ),
        (HEADER + "31/11/2023 10:00,5,5\n", ':2: TIMESTAMP is "31/11/2023 10:00", which is not like'),
        (
            HEADER + "45246.76184,5,5\n",
            ':2: TIMESTAMP is "45246.76184", which could be seconds or a spreadsheet',
        ),
        (HEADER + "0,1.234,5\n", ':2: ContextTokens is "1.234", which is not a whole number'),
        (HEADER + "0,4.000,5\n", ':2: ContextTokens is "4.000", which is not clear: the point could mark'),
        (mooncake_row(hash_ids=[0.5]), ":1: hash_ids is not a list of whole numbers"),
        ("[\n" + MOONCAKE + "]", ":1: this is a JSON array"),
        (HEADER + "0,\x1b[2J,5\n", r':2: ContextTokens is "\x1b[2J"'),
        ((HEADER + "\n0,5\n").replace("\n", "\r\n"), ":3: the row has 2 cells, not 3"),
        (HEADER + "0,1,234,5\n", ":2: the row has 4 cells, not 3"),
        ("\nTIMESTAMP,ContextTokens\n0,5\n", ":2: the header has no column GeneratedTokens"),
        (AZURE.encode("utf-16"), ":1: a trace is UTF-8 text"),
        (HEADER, " has no requests"),
        ("", " has no requests"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith(":") else "",
)
def test_a_bad_trace_is_refused_with_its_line(replay, server, tmp_path, trace, message):
    assert f"{tmp_path / 'trace'}{message}" in replay(trace, status=1).stderr
    assert server.calls == []


def test_a_missing_trace(bench, tmp_path):
    run = bench("--trace", tmp_path / "none.csv", status=1)
    assert f"cannot read {tmp_path / 'none.csv'}: No such file" in run.stderr
