{
  "format": 1,
  "digest": "2835238bac9537f43923c36fb4790a8e4810ce2606c159e620182ced4204a6b4",
  "signatures": [
    {
      "statement": {
        "approver": "ada",
        "time_ms": 1798627619724,
        "items": [
          {
            "request": "705baecced9c",
            "deployment": "sample",
            "subject": "0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d",
            "grant": "for_good",
            "expires_ms": null
          }
        ]
      },
      "key": {
        "passphrase": "7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"
      },
      "signature": {
        "ed25519": "bc6e2c879eff68a6d4faeb6b63e6980b7628240f6986c994929e6c6190d2890a21d97f8b63dfb4f15ddafeb04c176375db786a1302b1759c05010632d8c43306"
      }
    }
  ]
}
