"""Fits of rolling windows of rows, their baseline from shuffled rows, and the edges that change."""
