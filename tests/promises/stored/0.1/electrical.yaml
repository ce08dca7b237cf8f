name: electrical
version: "1.0"
description: One resistor on a DC supply, behind a 16 A fuse.

variables:
  V: {unit: volt, description: Supply voltage}
  I: {unit: ampere, domain: positive, description: Current drawn}
  R: {unit: ohm, domain: positive, description: Resistance}
  P: {unit: watt, domain: positive, description: Power turned into heat}

relations:
  - {id: ohm, kind: equation, expr: "V = I * R"}
  - {id: power, kind: equation, expr: "P = V * I"}
  - {id: fuse, kind: constraint, expr: "I <= 16", message: current exceeds the 16 A fuse}

tests:
  - given: {V: 12, R: 6}
    expect: {I: 2, P: 24}
  - name: neither equation can be solved alone
    given: {P: 100, R: 4}
    expect: {V: 20, I: 5}
  - name: inputs may carry units
    given: {V: 500 mV, R: 2 kohm}
    expect: {I: 0.00025}
  - given: {V: 230, P: 4600}
    expect: {I: 20}
    expect_issues: [violation]
  - given: {V: 12, I: 2, R: 5}
    expect_issues: [conflict]
  - given: {V: 12}
    expect: {I: null, P: null}
