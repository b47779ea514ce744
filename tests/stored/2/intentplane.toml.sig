{
  "format": 1,
  "digest": "2835238bac9537f43923c36fb4790a8e4810ce2606c159e620182ced4204a6b4",
  "signatures": [
    {
      "statement": {
        "approver": "ada",
        "time_ms": 1798626112356,
        "items": [
          {
            "request": "df445bd94429",
            "deployment": "sample",
            "subject": "0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d",
            "grant": "for_good",
            "expires_ms": null
          }
        ]
      },
      "key": {
        "passphrase": "ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"
      },
      "signature": {
        "ed25519": "9243b720be7d09236c04ce0ec34c1fc308d69031f09b136e3ee3123e2b4b68058a39df51cc772b4ecf2ceef75bcd5363a56c4ce3cee17dc850efe37a1d4ebd04"
      }
    }
  ]
}
