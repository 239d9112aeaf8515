"""How flexible should a least-squares model be?"""
