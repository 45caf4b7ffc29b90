openapi: 3.0.3
info:
  title: gossiplimit
  version: "1"
  description: >-
    Rate limit decisions for programs in any language. A body is one JSON object of at most
    65536 bytes. A field or entry that is null counts as absent, and an unknown field is an error.
    Any other path answers 404, and any other method 405, each with an Error.
servers:
  - url: http://127.0.0.1:8082
    description: The address of -api-listen.
security:
  - token: []
paths:
  /v1/check:
    post:
      operationId: check
      summary: Decide a request, and charge all of its limits or none.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Check"}
            example: {client: acme, plan: pro, attrs: {model: large}, cost: 4000, terms: {tokens: {rate: 500000/min}}}
      responses:
        "200":
          description: The decision, which may be a refusal.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/finish:
    post:
      operationId: finish
      summary: Settle an admitted request and free its slots. Any member takes it, and a second finish changes nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Finish"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "410":
          description: The receipt is over a day old. The cost of its check stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/charge:
    post:
      operationId: charge
      summary: Count a cost that has been spent already, whether or not it fits. Each call counts.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Check"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/refund:
    post:
      operationId: refund
      summary: Give back what a charge would count, down to a usage of 0. Each call counts.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Check"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The content of -api-token-file.}
  responses:
    Done:
      description: The call has taken effect.
      content: {application/json: {schema: {$ref: "#/components/schemas/Finished"}}}
    Invalid:
      description: The call is wrong, and has changed nothing.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unauthorized:
      description: The token is missing or wrong.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    TooLarge:
      description: The body is too large.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unavailable:
      description: The node is stopping, its token file is unreadable, or the member that settles a receipt did not answer.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Check:
      type: object
      additionalProperties: false
      properties:
        limits: {type: array, nullable: true, maxItems: 64, items: {type: string}, description: "The limits to apply, in place of those that match."}
        also: {type: array, nullable: true, maxItems: 64, items: {type: string}, description: "Limits to apply as well, such as explicit ones."}
        method: {type: string, nullable: true}
        host: {type: string, nullable: true}
        path: {type: string, nullable: true, description: "As it was sent, still escaped. It may end in the query."}
        query: {type: string, nullable: true, description: "As it was sent, still escaped."}
        key: {type: string, nullable: true, description: "What each limit counts by, in place of the fields below."}
        client: {type: string, nullable: true, description: A name that the caller has verified.}
        token: {type: string, nullable: true, description: "The client's token, or its whole Authorization value."}
        token_digest: {type: string, nullable: true, description: "The token's SHA-256 in hex, in place of the token."}
        addr: {type: string, nullable: true, description: "The client's IP address, with or without a port."}
        headers: {type: object, nullable: true, additionalProperties: {type: string, nullable: true}, description: "For limits by header and by cookie, and for the token."}
        attrs: {type: object, nullable: true, maxProperties: 64, additionalProperties: {type: string, nullable: true}, description: Values that the caller has verified.}
        terms:
          type: object
          nullable: true
          maxProperties: 64
          description: This client's terms, by the name of a limit. A name that the policy does not list is a limit of its own.
          additionalProperties:
            nullable: true
            oneOf:
              - {$ref: "#/components/schemas/Terms"}
              - {type: string, nullable: true, description: A rate.}
              - {type: integer, minimum: 0, description: A number of slots.}
        default_rates:
          type: object
          nullable: true
          maxProperties: 64
          description: As terms, but each is a rate that stands in for the limit's own, and so yields to a plan, an override or a contract.
          additionalProperties: {type: string, nullable: true, example: 600/min}
        plan: {type: string, nullable: true}
        cost: {type: integer, nullable: true, format: int64, minimum: 0, description: "Replaces the policy's cost under every limit of rate. 0 charges nothing."}
        priority: {type: string, nullable: true, enum: [low, normal, high, critical, null]}
    Terms:
      type: object
      additionalProperties: false
      properties:
        rate: {type: string, nullable: true, example: 600/min}
        burst: {type: integer, nullable: true, format: int64, minimum: 1}
        concurrency: {type: integer, nullable: true, minimum: 0}
        anchor: {type: string, nullable: true, format: date}
        cost: {type: integer, nullable: true, format: int64, minimum: 1, description: The request's cost under this limit alone.}
        priority: {type: string, nullable: true, enum: [low, normal, high, critical, null]}
        on_partition: {type: string, nullable: true, enum: [local, share, deny, null]}
    Decision:
      type: object
      required: [allowed, reason, headers]
      properties:
        allowed: {type: boolean}
        reason: {type: string, enum: [allowed, exempt, limited, too_costly, blocked, banned, shed, unconfirmed, partitioned]}
        status: {type: integer, enum: [429, 503], description: "For a refusal, the status to answer the client with."}
        limit: {type: string, description: "The limit that asks for the longest wait or, if all admit, has least left. Absent if none applies."}
        remaining: {type: integer, format: int64, description: What is left of that limit.}
        retry_after_seconds: {type: number, description: "For a refusal, if a wait is known to help."}
        receipt: {type: string, description: "For an admitted request, what /v1/finish takes."}
        headers: {$ref: "#/components/schemas/Headers"}
    Headers:
      type: object
      description: The fields to put in the response to the client.
      properties:
        RateLimit-Policy: {type: string}
        RateLimit: {type: string}
        X-RateLimit-Limit: {type: string}
        X-RateLimit-Remaining: {type: string}
        X-RateLimit-Reset: {type: string}
        Retry-After: {type: string}
    Finish:
      type: object
      additionalProperties: false
      required: [receipt]
      properties:
        receipt: {type: string}
        status: {type: integer, nullable: true, minimum: 0, maximum: 599, not: {type: integer, minimum: 1, maximum: 99}, description: "The response's status, for count_status and reset_status. 0 is none."}
        cost: {type: integer, nullable: true, format: int64, minimum: 0, description: The true cost under every limit of rate.}
        costs:
          type: object
          nullable: true
          maxProperties: 64
          additionalProperties: {type: integer, nullable: true, format: int64, minimum: 0}
          description: True costs by the name of a limit. They go before cost.
    Finished:
      type: object
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
        field: {type: string, description: "The field at fault, such as cost, limits[0] or terms.tokens."}
