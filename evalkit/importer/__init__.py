"""Turns a helpdesk's export into cases, without its personal data."""
