"""The general solver for small problems: cone programs, solved by Clarabel."""
