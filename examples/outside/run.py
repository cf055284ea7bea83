"""An API behind an adapter, and a model that sometimes lies behind a sandbox."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from services import ANSWERS, review_api, unreliable_model

from colonyforge import Runtime
from colonyforge.errors import Rejected
from colonyforge.testing import ScriptedModel

HERE = Path(__file__).parent


async def main(model: ScriptedModel, home: str) -> None:
    text = (HERE / "contract.txt").read_text(encoding="utf-8")
    async with Runtime.open(HERE, model=model, home=home) as runtime:
        review = await runtime.execute("contract_review", {"id": "C-17", "text": text})
        print(f"The outside API rates the risk {review.result['risk']}:")
        for clause in review.result["clauses"]:
            print(f"  {clause}")

        contract = await runtime.record("contract", text)
        evidence = {"contract": contract, "contract_review": review.evidence_id}
        for question in [question for question, answers in ANSWERS.items() for _ in answers]:
            print(f"\n> {question}", flush=True)
            try:
                outcome = await runtime.execute("advise", {"question": question}, evidence=evidence)
            except Rejected as rejection:
                for claim in rejection.details["claims"]:
                    print(f"  [{rejection.details['reason']}] {claim['claim']}")
                continue
            print(f"  [ok] {outcome.result}")
            [check] = runtime.ledger.get(outcome.evidence_id).record.parents
            for claim in runtime.ledger.get(check).data["claims"]:
                for cited in claim["citations"]:
                    print(f"       {cited.get('file') or cited['name']}: {cited['quote']}")


if __name__ == "__main__":
    with (
        review_api() as url,
        ScriptedModel(unreliable_model) as model,
        TemporaryDirectory() as home,
    ):
        os.environ |= {"REVIEW_URL": url, "REVIEW_KEY": "example-key", "no_proxy": "127.0.0.1"}
        asyncio.run(main(model, home))
