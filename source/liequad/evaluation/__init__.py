"""Scenarios, metrics and plots for trained policies."""
