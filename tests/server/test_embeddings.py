"""/v1/embeddings and /v1/rerank give what `tgraph embed` does."""

import json
import math
import os

from harness import CPU, main, skip, tgraph
from serving import CHAT, Server, ServerTest, say

try:
    import openai
except ImportError as missing:
    skip(missing)

os.environ["no_proxy"] = "127.0.0.1"


class Embeddings(ServerTest):
    def embed(self, model, texts, *flags):
        lines = self.output("embed", model, "--lines", "-p", "\r\n".join(texts), *CPU, *flags).splitlines()
        return [json.loads(line) for line in lines]

    def test_a_decoder_embeds_for_openais_client(self):
        server = self.serve("--embeddings")
        client = openai.OpenAI(base_url=server.url + "/v1", api_key="none", max_retries=0)
        self.addCleanup(client.close)
        texts = ["one", "and a longer one"]
        for form in ({}, {"encoding_format": "float"}):
            reply = client.embeddings.create(model="m", input=texts, **form)
            for got, want in zip(reply.data, self.embed(self.model, texts), strict=True):
                self.assertLess(math.dist(got.embedding, [each / math.hypot(*want) for each in want]), 1e-4)
        short = client.embeddings.create(model="m", input=self.tokens("one"), dimensions=4).data[0].embedding
        self.assertEqual(len(short), 4)
        self.assertAlmostEqual(math.hypot(*short), 1, places=5)

    def test_what_a_model_cannot_do_is_refused(self):
        server = self.serve("--embeddings", "-c", 32)
        for wrong in ([], None, [[]], [[-1]], "a b " * 99):
            self.assertEqual(server.call("/v1/embeddings", {"input": wrong}).status, 400, wrong)
        self.assertEqual(server.call(CHAT, {"messages": [say("q")]}).status, 400)
        self.assertEqual(server.call("/v1/rerank", {"query": "q", "documents": ["d"]}).status, 400)
        self.assertEqual(len(server.json("/v1/embeddings", {"input": "a"})["data"]), 1)
        self.assert_refused(self.serve().call("/v1/embeddings", {"input": "a"}), 400, "--embeddings")

    def test_a_trained_reranker_puts_the_answer_first(self):
        fetched = tgraph("download", "cross-encoder/ms-marco-MiniLM-L6-v2")
        if fetched.returncode:
            self.skipTest(fetched.stderr)
        model = fetched.stdout.strip()
        server = Server(model, self.folder / "reranker.log")
        self.addCleanup(server.stop)
        query, documents = "When does the ferry leave?", ["Bees dance.", "The ferry leaves at noon.", "Boats float."]
        results = server.json("/v1/rerank", {"query": query, "documents": documents, "top_n": 2})["results"]
        self.assertEqual((len(results), results[0]["index"]), (2, 1))
        scores = self.embed(model, documents, "--query", query)
        for each in results:
            self.assertAlmostEqual(each["relevance_score"], scores[each["index"]][0], places=2)


if __name__ == "__main__":
    main()
