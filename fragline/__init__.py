"""Fragline"""
