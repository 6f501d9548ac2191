"""A judge that speaks OpenAI's chat API."""

from tests.support.loopback import Loopback, Response


def completion(content, finish_reason="stop", model="served-model", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content} | message,
    }
    usage = {"prompt_tokens": 700, "completion_tokens": 200, "total_tokens": 900}
    return Response(
        {"id": "chatcmpl-1", "object": "chat.completion", "model": model, "choices": [choice], "usage": usage}
    )


def with_usage(response, tokens_in, tokens_out):
    return Response(response.body | {"usage": {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}})


def api_error(status, code=None, message="It went wrong.", headers=None, **fields):
    return Response(
        {"error": {"message": message, "type": "error", "code": code} | fields}, status, headers or {}
    )


class Judge(Loopback):
    def __init__(self, **server):
        self.models = ["gpt-4o-2024-11-20", "gpt-6-sol"]
        self.listed = None
        """What /models says, where that differs from `models`: a list of names, or a Response."""
        self.reply = lambda body: completion("8 6\nThe second is vaguer.")
        super().__init__(**server)
        self.base_url = self.url + "/v1"

    @property
    def chats(self):
        return [request.json for request in self.requests if "/chat/completions" in request.path]

    def respond(self, request):
        path = request.path.partition("?")[0]
        if path == "/v1/models":
            if isinstance(self.listed, Response):
                return self.listed
            return Response({"object": "list", "data": [{"id": name} for name in self.listed or self.models]})
        if path == "/v1/chat/completions":
            return self.chat(request.json)
        return api_error(404, message="Invalid URL")

    def chat(self, body):
        if body["model"] not in self.models:
            return api_error(404, "model_not_found", f"The model {body['model']} does not exist.")
        return self.reply(body)
