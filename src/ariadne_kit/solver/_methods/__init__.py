"""Ways to find the roots of one block of equations, cheapest first.

One unknown (`single`): `inversion`, then `polynomials` (with `descartes`), then `isolation`.
Several (`joint`): `elimination`, then `substitution`. `branches` splits equations with conditions
into cases for those. They only propose candidates: each is substituted into the original equations
before it is believed.

The rest runs in a `worker`, which is sent `messages`. A large linear block goes to `sparse`. A
nonlinear one is compiled to a `program` of array expressions, which with its inputs is a `system`.
If it is large, `direct` tries one Newton solve and a certificate, and `recurrence` a chain in one
unknown. Otherwise `search` tries `groebner` (once `symbolic` has cleared the denominators), then
`pruning` (with `enclosures`, `relaxation` and `certificates`), then `newton`.

Interval arithmetic comes twice: `intervals` bounds one range without importing numpy, and
`enclosures` thousands of boxes at once.
"""
