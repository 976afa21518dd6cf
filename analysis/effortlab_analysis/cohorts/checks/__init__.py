"""Checks of an effect: is it robust, where did it come from, and could it be memory?"""
