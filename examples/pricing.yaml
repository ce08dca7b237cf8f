name: pricing
version: "1.0"
description: A yearly quote for software seats, with volume discounts and approval rules.

variables:
  plan: {type: string, choices: [starter, team, enterprise], description: The product tier}
  seats: {type: integer, min: 1, description: Number of users}
  country: {type: string, description: Two-letter code of the billing country}
  nonprofit: {type: boolean, default: false, description: Whether the customer is a charity}
  extra_discount: {min: 0, max: 0.5, default: 0, description: Negotiated discount as a fraction}
  seat_price: {unit: EUR, askable: false, description: List price of one seat for a year}
  volume_discount: {min: 0, max: 1, askable: false}
  discount: {min: 0, max: 1, askable: false, description: All discounts together}
  vat_rate: {min: 0, max: 1, askable: false}
  net: {unit: EUR, askable: false, description: Price before tax}
  total: {unit: EUR, askable: false, description: Price with tax}

relations:
  - id: list_price
    kind: table
    inputs: [plan]
    outputs: [seat_price]
    rows:
      - {plan: starter, seat_price: 59.90}
      - {plan: team, seat_price: 119.90}
      - {plan: enterprise, seat_price: 239.00}
  - id: volume
    kind: table
    inputs: [plan, seats]
    outputs: [volume_discount]
    rows:
      - {plan: [team, enterprise], seats: {min: 200}, volume_discount: 0.15}
      - {plan: [team, enterprise], seats: {min: 50}, volume_discount: 0.1}
      - {plan: "*", seats: "*", volume_discount: 0}
  - id: vat
    kind: table
    inputs: [country]
    outputs: [vat_rate]
    rows:
      - {country: DE, vat_rate: 0.19}
      - {country: [AT, FR], vat_rate: 0.2}
      - {country: [DK, NO, SE], vat_rate: 0.25}
  - id: discounts
    kind: function
    output: discount
    expr: "max(volume_discount, 0.3 if nonprofit else 0) + extra_discount"
  - {id: net_price, kind: function, output: net, expr: "round(seats * seat_price * (1 - discount), 2)"}
  - {id: with_tax, kind: function, output: total, expr: "round(net * (1 + vat_rate), 2)"}
  - id: starter_limit
    kind: constraint
    expr: "plan != 'starter' or seats <= 10"
    message: the starter plan has at most 10 seats
  - id: approval
    kind: constraint
    expr: "extra_discount <= 0.1"
    message: an extra discount above 10% needs the sales director's approval

tests:
  - given: {plan: team, seats: 60, country: DE}
    expect: {discount: 0.1, net: 6474.60, total: 7704.77}
  - name: half a cent rounds up
    given: {plan: starter, seats: 3, country: NO}
    expect: {net: 179.70, total: 224.63}
  - given: {plan: team, seats: 10, country: FR, nonprofit: true, extra_discount: 15%}
    expect: {discount: 0.45, net: 659.45}
    expect_issues: [violation]
  - name: there is no tax rate for this country
    given: {plan: team, seats: 10, country: JP}
    expect: {net: 1199, total: null}
    expect_issues: [no_solution]
