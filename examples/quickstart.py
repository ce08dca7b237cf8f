"""A graph built in code, with each kind of relation. Run it: python examples/quickstart.py"""

import ariadnet as an


def fuel_price(country: str) -> float:
    """Stands for a call to a database or an API."""
    return {"DE": 1.79, "FR": 1.85}[country]


graph = an.Graph(
    [
        an.Variable("distance", unit="km", domain="positive"),
        an.Variable("speed", unit="km/hour", domain="positive"),
        an.Variable("time", unit="hour", domain="positive"),
        an.Variable("vehicle", type="string", choices=["car", "van"]),
        an.Variable("country", type="string", choices=["DE", "FR"]),
        an.Variable("consumption", unit="litre/km", askable=False),
        an.Variable("price", unit="EUR/litre", askable=False),
        an.Variable("cost", unit="EUR", askable=False),
    ],
    [
        an.Equation("motion", "distance = speed * time"),
        an.Table(
            "thirst",
            inputs=["vehicle"],
            outputs=["consumption"],
            rows=[{"vehicle": "car", "consumption": 0.06}, {"vehicle": "van", "consumption": 0.09}],
        ),
        an.Function("pump", "price", fn=fuel_price, inputs=["country"]),
        an.Function("bill", "cost", "round(distance * consumption * price, 2)"),
        an.Constraint("rest", "time <= 4.5", "the driver needs a break"),
    ],
)

session = graph.session()
session.update({"vehicle": "van", "country": "DE"})
print("To find the cost, ask for one of:", session.missing_for("cost"))

solution = session.update({"speed": 90, "time": "300 min"}, source="document")
print(solution.known)
print(session.explain("cost"))
for issue in solution.issues:
    print(f"{issue.kind}: {issue.message}")

print(session.set("distance", 400).issues[0].message)
print(session.unset("time").known)
