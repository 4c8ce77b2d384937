"""A chat server that answers in 200 ms, on the listening socket whose descriptor it is given."""

import asyncio
import socket
import sys

from aiohttp import web

REPLY = {
    "model": "m",
    "choices": [{"message": {"role": "assistant", "content": '{"label": "billing"}'}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 30, "completion_tokens": 6},
}


async def answer(request):
    await request.read()
    await asyncio.sleep(0.2)
    return web.json_response(REPLY)


app = web.Application()
app.router.add_post("/v1/chat/completions", answer)
web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])), access_log=None, print=None)
