"""Asks each model at the base URL in its arguments with the openai package, and prints a line for each answer."""
import sys

import openai

client = openai.OpenAI(base_url=sys.argv[1], api_key="none", max_retries=0)
messages = [{"role": "user", "content": "Hello"}]


def streamed(model):
    with client.chat.completions.stream(model=model, messages=messages) as stream:
        return stream.get_final_completion()


def whole(model):
    return client.chat.completions.create(model=model, messages=messages)


for model in sys.argv[2:]:
    for ask in streamed, whole:
        try:
            choice = ask(model).choices[0]
            calls = [f"{c.id}:{c.function.name}({c.function.arguments})" for c in choice.message.tool_calls]
            print(model, choice.message.role, ascii(choice.message.content), choice.finish_reason, *calls)
        except openai.RateLimitError as e:
            print(model, e.code, e.param, e.response.headers["retry-after"])
        except openai.APIError as e:
            print(model, e.body["message"])
