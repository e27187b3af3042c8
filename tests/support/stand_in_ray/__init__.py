"""A stand-in for Ray, behind the real API server. `test_ray_contract.py` holds it to what real Ray does."""
