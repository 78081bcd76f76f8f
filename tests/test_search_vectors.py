"""One contract for the built-in backend, real FAISS and real Milvus Lite."""

import sys

import numpy as np
import pytest

from tests.support import vector_search
from user_memory.core.errors import MissingExtraError
from user_memory.core.records import digest
from user_memory.search.backends.base import quantised
from user_memory.search.backends.built_in import cached_spaces
from user_memory.search.backends.external import FaissBackend, MilvusBackend
from user_memory.search.embeddings import DEFAULT_MODEL, Embedder, unit
from user_memory.search.finder import Document, MemorySearch
from user_memory.storage.json_store import JSONMemoryStore

DOCUMENTS = [Document(text) for text in ("quillfern", "birch", "cobalt")]


class Seeded(Embedder):
    """Texts that differ only in their last letter get the same vector; others, unrelated ones."""

    floor = 0.0

    def __init__(self, name="seeded"):
        self._name, self.seen = name, []

    @property
    def name(self):
        return self._name

    def embed(self, texts):
        self.seen += texts
        seeds = ([*self._name.encode(), *text[:-1].encode()] for text in texts)
        return np.array([np.random.default_rng(seed).normal(size=64) for seed in seeds])


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", "none")
    return JSONMemoryStore(tmp_path / "store")


@pytest.fixture(params=["built-in", "faiss", "milvus"])
def backend(request, tmp_path):
    if request.param == "milvus":
        return MilvusBackend(tmp_path / "vectors.db")
    return FaissBackend(tmp_path / "faiss") if request.param == "faiss" else None


def search_of(store, backend=None, embedder=None, user="ann"):
    return MemorySearch(vector_search(store, user, embedder=embedder, vectors=backend))


def on_disk(folder, text, model="seeded"):
    codes, scales = quantised(unit(Seeded(model).embed([text])))
    forms = codes.tobytes(), (codes * scales[:, None])[0, :4].tobytes()
    contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    return any(form in content for form in forms for content in contents)


def test_every_backend_gives_the_same_scores(store, backend):
    scores = search_of(store, backend, Seeded()).scores("quillferx", DOCUMENTS)
    plain = search_of(store, None, Seeded(), "bob").scores("quillferx", DOCUMENTS)
    assert scores == pytest.approx(plain, abs=2e-4)
    assert scores[0] > 0.75 > max(scores[1:])


def test_vectors_are_kept_by_user_and_model(store, backend):
    search_of(store, backend, Seeded()).build(DOCUMENTS)
    for user, model, embedded in (("ann", "seeded", 0), ("ann", "other", 3), ("bob", "seeded", 3)):
        search_of(store, backend, embedder := Seeded(model), user).scores("query", DOCUMENTS)
        assert len(embedder.seen) == 1 + embedded


def test_forget_reaches_every_model_in_a_backend_that_it_was_not_given(store, backend, tmp_path):
    for model in ("seeded", "other"):
        search_of(store, backend, Seeded(model)).build(DOCUMENTS)
        assert on_disk(tmp_path, "quillfern", model)
    search_of(store).forget(DOCUMENTS[1:])
    assert not on_disk(tmp_path, "quillfern")
    assert not on_disk(tmp_path, "quillfern", "other")
    search_of(store, backend, embedder := Seeded()).scores("query", DOCUMENTS[1:])
    assert embedder.seen == ["query"]


def test_clear_takes_one_user_only(store, backend, tmp_path):
    search_of(store, backend, Seeded()).build(DOCUMENTS[:1])
    search_of(store, backend, Seeded(), "bob").build(DOCUMENTS[1:])
    vector_search(store, "ann").clear()
    assert not on_disk(tmp_path, "quillfern")
    assert on_disk(tmp_path, "birch")
    assert (backend.spaces(digest("ann")) if backend else cached_spaces(store.cache("ann"))) == []


def test_an_erase_while_embedding_leaves_no_vector(store, tmp_path):
    class Overtaken(Seeded):
        def embed(self, texts):
            if "quillfern" in texts:
                search_of(store).forget(DOCUMENTS[1:])
            return super().embed(texts)

    assert len(search_of(store, None, Overtaken()).scores("query", DOCUMENTS)) == 3
    assert not on_disk(tmp_path, "quillfern")


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("kept", [0, 10, -10])
def test_damaged_vectors_are_made_again(store, tmp_path, outside, kept):
    backend = FaissBackend(tmp_path / "faiss") if outside else None
    before = search_of(store, backend, Seeded()).scores("birck", DOCUMENTS)
    (path,) = tmp_path.rglob("*memories-*")
    path.write_bytes(path.read_bytes()[:kept])
    assert search_of(store, backend, embedder := Seeded()).scores("birck", DOCUMENTS) == before
    assert len(embedder.seen) == 4


def test_small_segments_are_merged(store):
    documents, embedder = [Document(f"note {n}.") for n in range(40)], Seeded()
    for end in range(1, 41):
        search_of(store, None, embedder).scores("query", documents[:end])
    assert len(store.cache("ann").names()) < 10
    assert len(embedder.seen) == 40 + 40


def test_a_cache_that_takes_nothing_still_allows_search(store, tmp_path):
    (tmp_path / "store").write_text("not a folder")
    assert search_of(store, None, Seeded()).scores("quillferx", DOCUMENTS)[0] > 0.75


def test_a_backend_out_of_reach_is_named(store, tmp_path, monkeypatch, caplog):
    search_of(store, FaissBackend(tmp_path / "faiss"), Seeded()).build(DOCUMENTS)
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(MissingExtraError, match="faiss"):
        FaissBackend(tmp_path / "faiss")
    vector_search(store, "ann").clear()
    assert f"may remain in {tmp_path / 'faiss'}" in caplog.text


def test_past_the_top_k_the_best_of_the_texts_asked_about_still_rank(store, backend, monkeypatch):
    monkeypatch.setattr("user_memory.search.backends.built_in.TOP_K", 3)
    wanted = [Document(text) for text in ("quillfern", "birch", "cobalt", "dune", "elm", "fjord")]
    rivals = [Document(f"quillfer{letter}") for letter in "abcde"]
    search_of(store, backend, Seeded()).build(rivals + wanted)
    scores = search_of(store, backend, embedder := Seeded()).scores("quillferx", wanted)
    assert scores[0] > 0.75 > max(scores[1:])
    assert embedder.seen == ["quillferx"]


def test_only_their_owner_can_reach_milvus_lites_files(store, tmp_path):
    (tmp_path / "earlier.db").mkdir(mode=0o755)
    for path in (tmp_path / "earlier.db", tmp_path / "new" / "vectors.db"):
        search_of(store, MilvusBackend(path), Seeded()).build(DOCUMENTS)
        assert any(path.iterdir())
        assert path.stat().st_mode & 0o777 == 0o700


def test_a_pointer_holds_no_secret():
    pointer = MilvusBackend("https://ann:hunter2@milvus.invalid:19530", "token").pointer()
    assert pointer == {"backend": "milvus", "place": "https://milvus.invalid:19530"}


def test_embed_gives_the_same_unit_vector_in_any_company(store, monkeypatch):
    assert vector_search(store, "ann").embed(["tea"]) is None
    assert vector_search(store, "ann", embedder=Seeded()).embed(["tea"]) is None
    monkeypatch.setenv("EMBEDDING_MODEL", DEFAULT_MODEL)
    alone = vector_search(store, "ann").embed(["Likes tea"])
    crowd = vector_search(store, "bob").embed(
        ["a", "Likes tea", "much longer text " * 20, "b", "游泳"]
    )
    assert np.array_equal(alone[0], crowd[1])
    assert np.linalg.norm(crowd, axis=1) == pytest.approx([1, 1, 1, 1, 0], abs=1e-5)
