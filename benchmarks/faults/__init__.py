"""Seeded faults in real footage: how often is `tracking` wrong, and how often is a right frame doubted?"""
