# https://github.com/stfc/PSyclone/issues/2215
name: report_lambda_name
version: "1.0"
description: "A variable named after a Python keyword; a plain ast parser rejects this file."

variables:
  c: {domain: positive}
  lambda: {domain: positive}
  f: {domain: positive}

relations:
  - {id: eq1, kind: equation, expr: "c = lambda*f"}

tests:
  - given: {c: 299792458, f: 500000000000000.0}
    expect: {lambda: 5.99584916e-7}
  - given: {c: 299792458, lambda: 5.0e-7}
    expect: {f: 599584916000000.0}
