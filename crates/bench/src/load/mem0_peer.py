"""Times mem0 with pgvector and `infer=False`. Reads its task from stdin, and prints its figures, as JSON."""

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
    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), 384)
    store = {"connection_string": database, "embedding_model_dims": 384, "hnsw": True, "maxconn": 8}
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
    return sorted(times)


def main() -> None:
    task = json.load(sys.stdin)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(8) as clients:
        memory = open_memory(task["database"], folder)

        def recall(query: str) -> object:
            return memory.search(query, filters=USER, top_k=10)

        def remember(text: str) -> object:
            return memory.add(text, infer=False, **USER)

        if not memory.get_all(filters=USER, top_k=1)["results"]:
            list(clients.map(remember, task["memories"]))
            with memory.vector_store.connection_pool.connection() as connection:
                connection.execute("ANALYZE")
        milliseconds(recall, task["writes"][:30])
        recalls = milliseconds(recall, task["queries"])
        writes = milliseconds(remember, task["writes"])
        started = time.perf_counter()
        list(clients.map(recall, task["queries_at_once"]))
        figures = {
            "eight_clients": len(task["queries_at_once"]) / (time.perf_counter() - started),
            "recall_p50": recalls[len(recalls) // 2],
            "recall_p95": recalls[len(recalls) * 95 // 100],
            "remember_p50": writes[len(writes) // 2],
        }
    json.dump(figures, sys.stdout)


main()
