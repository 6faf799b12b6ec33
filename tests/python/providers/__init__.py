"""Strict stand-ins for the providers. They prove the gateway's logic, and nothing about any model.

Each checks a request against its provider's SDK types, and refuses what the provider's docs or users say that it does.
A script maps what the request says (`Seen`) to what the model says (`Say`).
"""

from .base import CACHED, KEY, PROMPT, WRITTEN, Say
from .chat import Chat, Grok, Mistral
from .clouds import Azure, Bedrock, BedrockChat, VertexClaude, VertexGemini
from .gemini import Gemini
from .messages import Messages
from .responses import OpenAI, Responses

# One for each protocol, then each way in which a cloud wraps one, and then the rest.
PROTOCOLS = [Chat, Responses, Messages, Gemini]
PROVIDERS = [*PROTOCOLS, Bedrock, VertexClaude, VertexGemini]
EVERY_PROVIDER = [*PROVIDERS, OpenAI, Azure, BedrockChat, Mistral, Grok]

__all__ = ["CACHED", "KEY", "PROMPT", "WRITTEN", "Say"]
