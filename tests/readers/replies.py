"""Replies as services write them."""


def result(window_id, text, finish_reason="stop", model="m", **choice):
    """A line of the output file of OpenAI's Batch API, or of `vllm run-batch`."""
    message = {"role": "assistant", "content": text, "refusal": None}
    choices = [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason} | choice]
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": model, "choices": choices}
    response = {"status_code": 200, "request_id": "r", "body": body}
    return {"id": "batch_req_1", "custom_id": window_id, "response": response, "error": None}


def plain(window_id, text, **more):
    return {"window_id": window_id, "text": text, **more}


def perfect(passages):
    return {each.window_id: each.answers[0].text if each.answers else "NO ANSWER" for each in passages}


# What a line has in place of a good response, and the cause that it gives.
FAILURES = {
    "OpenAI, expired": ({"response": None, "error": {"code": "batch_expired", "message": "Too late."}}, "Too late."),
    "OpenAI, refused": (
        {"response": {"status_code": 400, "body": {"error": {"message": "No such model.", "code": None}}}},
        "No such model.",
    ),
    "vLLM, refused": (
        {"response": {"status_code": 400, "body": None}, "error": {"error": {"message": "Too long.", "code": 400}}},
        "Too long.",
    ),
    "vLLM, unfit": ({"response": {"status_code": 400, "body": None}, "error": "Not a stream."}, "Not a stream."),
    "a bare status": ({"response": {"status_code": 503, "body": "<html>"}}, "HTTP 503"),
    "filtered": (result("", "It", "content_filter"), "content_filter"),
    "declined": (result("", None, message={"content": None, "refusal": "I cannot."}), "I cannot."),
}
