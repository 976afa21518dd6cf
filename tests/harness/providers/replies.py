"""One whole answer in each wire format, written from the providers' documentation.

Each says "Four." after thinking "Add them.", for 100 tokens in (60 cached) and 30 out (20 thought).
"""

ANSWERS = {
    "openai": {
        "id": "resp_1",
        "object": "response",
        "model": "served",
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "reasoning": {"effort": "low"},
        "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Add them."}]},
            {"type": "message", "phase": "commentary", "content": [{"text": "One moment."}]},
            {"type": "message", "content": [{"type": "output_text", "text": "Four."}]},
        ],
        "usage": {
            "input_tokens": 100,
            "input_tokens_details": {"cached_tokens": 60},
            "output_tokens": 30,
            "output_tokens_details": {"reasoning_tokens": 20},
            "total_tokens": 130,
        },
    },
    "gemini": {
        "candidates": [
            {
                "content": {
                    "role": "model",
                    "parts": [
                        {"text": "Add them.", "thought": True},
                        {"text": "Four.", "thoughtSignature": "c2ln"},
                    ],
                },
                "finishReason": "STOP",
            }
        ],
        "usageMetadata": {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 60,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 20,
            "totalTokenCount": 130,
        },
        "modelVersion": "served",
    },
    "anthropic": {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "served",
        "content": [
            {"type": "thinking", "thinking": "Add them.", "signature": "c2ln"},
            {"type": "text", "text": "Four."},
        ],
        "stop_reason": "end_turn",
        "usage": {
            "input_tokens": 40,
            "cache_read_input_tokens": 60,
            "output_tokens": 30,
            "output_tokens_details": {"thinking_tokens": 20},
        },
    },
    "deepseek": {
        "id": "chat_1",
        "object": "chat.completion",
        "model": "served",
        "choices": [
            {
                "index": 0,
                "message": {
                    "role": "assistant",
                    "content": "Four.",
                    "reasoning_content": "Add them.",
                },
                "finish_reason": "stop",
            }
        ],
        "usage": {
            "prompt_tokens": 100,
            "prompt_cache_hit_tokens": 60,
            "completion_tokens": 30,
            "completion_tokens_details": {"reasoning_tokens": 20},
            "total_tokens": 130,
        },
    },
}
