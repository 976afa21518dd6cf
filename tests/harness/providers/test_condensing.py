import orjson
from hypothesis import example, given
from hypothesis import strategies as st

from effortlab_harness.providers.streams.chat import ChatChunks

TEXTS = st.text('ab"\\\n{}:,é', max_size=4)
DELTAS = st.one_of(
    st.fixed_dictionaries({"content": TEXTS}),
    st.fixed_dictionaries({"reasoning_content": TEXTS}),
    st.fixed_dictionaries({"content": TEXTS, "refusal": TEXTS}),
)
ENDINGS = st.sampled_from([None, None, None, "stop"])
RUNS = st.lists(st.tuples(DELTAS, ENDINGS, st.integers(1, 12)), min_size=1, max_size=6)


def framed(runs):
    chunks = (
        {"id": "x", "choices": [{"index": 0, "delta": delta, "finish_reason": ending}]}
        for delta, ending, times in runs
        for _ in range(times)
    )
    return b"\n\n".join(b"data: " + orjson.dumps(chunk) for chunk in chunks)


def assembled(events):
    stream = ChatChunks()
    stream.take([orjson.loads(event.removeprefix(b"data:")) for event in events.split(b"\n\n")])
    return stream.document(), stream.ended, min(stream.endings_with_text, 2)


@given(RUNS)
@example([({"content": "a"}, None, 9), ({"content": "b", "refusal": "c"}, None, 3)] * 2)
def test_a_condensed_stream_gives_the_same_reply(runs):
    events = framed(runs)
    assert assembled(ChatChunks().condensed(events)) == assembled(events)


def test_a_run_of_like_chunks_becomes_its_first_its_last_and_one_between():
    events = ChatChunks().condensed(framed([({"content": 'a"'}, None, 200)]))
    assert len(events.split(b"\n\n")) == 3
