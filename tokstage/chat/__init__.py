"""Chats: their messages, the templates that write them, and loss masks."""
