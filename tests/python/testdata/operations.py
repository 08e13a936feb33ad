"""Uses the openai package and the Agents SDK, on their defaults, at $OPENAI_BASE_URL, and prints a line for each answer."""
import asyncio

import agents
import openai

agents.set_tracing_disabled(True)  # or it uploads each run to OpenAI
client = openai.OpenAI()

print("models", [model.id for model in client.models.list()], client.models.retrieve("m").id)
print("embeddings", client.embeddings.create(model="m", input="Hello").data[0].embedding)
cut = client.chat.completions.create(model="cut", messages=[{"role": "user", "content": "Hello"}])
print("cut", cut.choices[0].finish_reason, cut.usage.total_tokens, cut._request_id)
try:
    client.chat.completions.create(model="final", messages=[{"role": "user", "content": "Hello"}])
except openai.InternalServerError as e:
    print("final", e.body["message"], e.request_id)
try:
    list(client.responses.create(model="dies", input="Hello", stream=True))
except openai.APIError as e:
    print("dies", e.message)


@agents.function_tool
def weather(city: str) -> str:
    return "sunny in " + city


async def run_agent():
    agent = agents.Agent(name="forecaster", tools=[weather])
    print("agent", (await agents.Runner.run(agent, "Weather?")).final_output)
    run = agents.Runner.run_streamed(agent, "Weather?")
    events = [event.data async for event in run.stream_events() if event.type == "raw_response_event"]
    print("streamed", [event.delta for event in events if event.type == "response.output_text.delta"], run.final_output)


asyncio.run(run_agent())
