"""Ways to find the roots of one block of equations, cheapest first.

One unknown (`single`): `inversion`, then `polynomials`, then `isolation`. Several (`joint`):
`elimination`, then `substitution`, and in a worker `sparse`, `groebner` and `newton`. They only
propose candidates: the caller substitutes each into the original equations before believing it.
"""
