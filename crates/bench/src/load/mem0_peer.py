"""Times mem0 with pgvector and `infer=False`. Each line of input asks for work, and gets its milliseconds."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from mem0 import Memory

# Teamlore's default model has no ONNX build, and ONNX is mem0's fastest way. This one is of the same size and shape.
MODEL = "Xenova/all-MiniLM-L6-v2"
USER = {"user_id": "team"}


def open_memory(database: str, folder: str) -> Memory:
    TextEmbedding.add_custom_model(
        MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), 384
    )
    store = {
        "connection_string": database,
        "embedding_model_dims": 384,
        "hnsw": True,
        "maxconn": 8,
    }
    return Memory.from_config(
        {
            "vector_store": {"provider": "pgvector", "config": store},
            "embedder": {"provider": "fastembed", "config": {"model": MODEL}},
            # It is never called.
            "llm": {"provider": "openai", "config": {"api_key": "none"}},
            "history_db_path": f"{folder}/history.db",
        }
    )


def milliseconds(work: Callable[[str], object], texts: list[str]) -> list[float]:
    times = []
    for text in texts:
        started = time.perf_counter()
        work(text)
        times.append(1000 * (time.perf_counter() - started))
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(8) as clients:
        memory = open_memory(sys.argv[1], folder)

        def recall(query: str) -> object:
            return memory.search(query, filters=USER, top_k=10)

        def remember(text: str) -> object:
            return memory.add(text, infer=False, **USER)

        def run(work: str, texts: list[str]) -> list[float]:
            if work == "Recall":
                return milliseconds(recall, texts)
            if work == "Remember":
                return milliseconds(remember, texts)
            if work == "EightClients":
                return milliseconds(lambda _: list(clients.map(recall, texts)), [work])
            if not memory.get_all(filters=USER, top_k=1)["results"]:
                list(clients.map(remember, texts))
                with memory.vector_store.connection_pool.connection() as connection:
                    connection.execute("ANALYZE")
            return []

        for line in sys.stdin:
            times = run(*json.loads(line))
            # ONNX Runtime's threads spin for a while after a call, which would slow what is timed next.
            time.sleep(0.2)
            print(json.dumps(times), flush=True)


main()
