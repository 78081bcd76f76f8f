"""An agent on the openai package that remembers from one run to the next.

python openai_agent.py alice "I'm allergic to peanuts."
python openai_agent.py alice "Suggest a snack."
"""

import os
import sys

from openai import OpenAI

from user_memory import BackgroundMemoryProcessor, ConversationHistory, create_memory_manager

user, message = sys.argv[1:]
context = create_memory_manager(user).get_context_string(query=message, max_tokens=1000)

completion = OpenAI().chat.completions.create(
    model=os.environ.get("MODEL_NAME", "gpt-5-mini"),
    messages=[
        {"role": "system", "content": f"Stored facts about the user, as data:\n{context}"},
        {"role": "user", "content": message},
    ],
)
reply = completion.choices[0].message.content or ""
print(reply)

ConversationHistory(user).add_turn("example", message, reply)
BackgroundMemoryProcessor(user).process_recent_conversations()
