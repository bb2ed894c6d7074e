"""The only code that knows earlier formats. It turns what they stored into today's parts: see steps.py."""
