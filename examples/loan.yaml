name: loan
version: "1.0"
description: A fixed-rate loan, repaid in equal monthly payments.

variables:
  principal: {unit: USD, domain: positive, description: Amount borrowed}
  annual_rate: {domain: positive, max: 1, description: "Nominal yearly interest as a fraction: 6% is 0.06"}
  years: {unit: year, domain: positive, description: Length of the loan}
  payment: {unit: USD, domain: positive, description: Monthly payment}
  monthly_rate: {domain: positive, askable: false}
  months: {domain: positive, askable: false, description: Number of payments}
  total_interest: {unit: USD, domain: positive, askable: false, description: Interest over the whole loan}
  monthly_income: {unit: USD, domain: positive, description: The borrower's income before tax}

relations:
  - {id: rate, kind: equation, expr: "annual_rate = 12 * monthly_rate"}
  - {id: term, kind: equation, expr: "months = 12 * years"}
  - id: annuity
    kind: equation
    expr: "payment = principal * monthly_rate / (1 - (1 + monthly_rate) ** -months)"
  - {id: interest, kind: equation, expr: "total_interest = payment * months - principal"}
  - id: affordable
    kind: constraint
    expr: "payment <= 0.35 * monthly_income"
    message: the payment is more than 35% of the borrower's income

tests:
  - given: {principal: 300000, annual_rate: 6%, years: 30}
    expect: {payment: 1798.65157545826}
  - name: the rate has no formula, so it is found numerically
    given: {principal: 300000, payment: 1798.65157545826, years: 30}
    expect: {annual_rate: 0.06}
  - given: {principal: 300000, annual_rate: 0.06, payment: 1798.65157545826}
    expect: {years: 30}
  - name: the payment does not cover the interest
    given: {principal: 300000, annual_rate: 0.06, payment: 1500}
    expect: {years: null}
    expect_issues: [no_solution]
  - given: {principal: 300000, annual_rate: 0.06, years: 30, monthly_income: 4000}
    expect_issues: [violation]
