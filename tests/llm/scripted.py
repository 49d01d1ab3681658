"""A model's server that follows a script, on loopback, in OpenAI's protocol or Anthropic's.

A script is a list of replies, the last of which repeats. A reply is an action as `(name, arguments)`, a string of
prose, an `Error`, `HANG` or `DRIP`. An action goes out as a tool call, or as JSON if the request has a schema.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from inquest.settings import Settings

HANG, DRIP = object(), object()
KEY = "key-of-the-test-0123456789"


class Error(NamedTuple):
    status: int
    message: str = "no"


def submit(name, fault="Errors", signal="errors", detail="", direction="rises", **rest):
    predictions = [{"signal": signal, "detail": detail, "direction": direction}]
    return "submit", {"name": name, "fault": fault, "predictions": predictions, **rest}


def sql(query):
    return "sql", {"query": query}


def schema_of(request):
    if "response_format" in request:
        return request["response_format"]["json_schema"]["schema"]
    return request.get("output_config", {}).get("format", {}).get("schema")


class ScriptedModel:
    def __init__(self, protocol):
        self.protocol, self.script, self.context = protocol, [("abstain", {})], None
        self.requests, self.paths, self.refused = [], [], 0
        self._closing = threading.Event()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                model._serve(self)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.base_url = self.url + "/v1" * (protocol == "openai")
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def settings(self, **model):
        return Settings(model={"name": f"{self.protocol}:scripted", "base_url": self.base_url, "api_key": KEY} | model)

    def last_result(self, request=-1):
        """What the model was last told."""
        content = self.requests[request]["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(b.get("content") or b["text"] for b in content)

    @property
    def heard(self):
        return json.dumps(self.requests, ensure_ascii=False)

    def _serve(self, http):
        self.paths.append(http.path)
        body = http.rfile.read(int(http.headers.get("Content-Length", 0)))
        if http.path != {"openai": "/v1/chat/completions", "anthropic": "/v1/messages"}[self.protocol]:
            return self._send(http, 404, {})
        request, tokens = json.loads(body), len(body) // 3
        if self.context and tokens + (request.get("max_tokens") or request["max_completion_tokens"]) > self.context:
            self.refused += 1
            words = {"openai": "the request exceeds the available context size", "anthropic": "prompt is too long"}
            reply = Error(400, words[self.protocol])
        else:
            reply = self.script[min(len(self.requests), len(self.script) - 1)]
            self.requests.append(request)
        if isinstance(reply, Error):
            return self._send(http, reply.status, {"type": "error", "error": {"type": "e", "message": reply.message}})
        if reply is DRIP:
            http.send_response(200)
            http.end_headers()
            while not self._closing.wait(0.05):
                http.wfile.write(b" ")
        if reply is HANG or reply is DRIP:
            return self._closing.wait()
        if not isinstance(reply, str) and schema_of(request):
            reply = json.dumps({"call": {"action": reply[0], **reply[1]}})
        return self._send(http, 200, getattr(self, f"_{self.protocol}")(reply, f"call_{len(self.requests)}", tokens))

    def _openai(self, reply, call, tokens):
        message = {"role": "assistant", "content": reply}
        if not isinstance(reply, str):
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            message |= {"content": None, "tool_calls": [{"id": call, "type": "function", "function": function}]}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if isinstance(reply, str) else "tool_calls"}
        usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
        return {
            "id": call,
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }

    def _anthropic(self, reply, call, tokens):
        prose = isinstance(reply, str)
        block = {"text": reply} if prose else {"id": call, "name": reply[0], "input": reply[1]}
        return {
            "id": call,
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [{"type": "text" if prose else "tool_use", **block}],
            "stop_reason": "end_turn" if prose else "tool_use",
            "usage": {"input_tokens": tokens, "output_tokens": 20},
        }

    def _send(self, http, status, answer):
        body = json.dumps(answer).encode()
        http.send_response(status)
        http.send_header("Content-Type", "application/json")
        http.send_header("Content-Length", str(len(body)))
        http.end_headers()
        http.wfile.write(body)
